"""The sparse functions against the non-zeros of the dense ones."""

import math

import pytest
import torch
from torch.testing import assert_close

import rotloss
from benchmarks import scenes
from rotloss import _backends, _formulas, sparse
from rotloss._ops.sparse import nonzero_pairs
from rotloss._twins import sets
from rotloss.reference import sparse as reference_sparse


def check_iou(a, b, mode="iou"):
    dense = rotloss.box_iou(a, b, mode=mode)
    expected = dense.nonzero().T, dense[dense != 0]
    assert_close(sparse.box_iou(a, b, mode=mode), expected, rtol=0, atol=0, equal_nan=True)
    return len(expected[1])


def check_points(points, boxes):
    expected = rotloss.points_in_boxes(points, boxes).nonzero().T
    assert_close(sparse.points_in_boxes(points, boxes), expected)
    return expected.shape[1]


def two_sets(n, m, device, dtype=torch.float32, extent=400):
    return scenes.scattered(n, extent).to(device, dtype), scenes.scattered(m, extent, seed=1).to(device, dtype)


@pytest.mark.parametrize(("n", "m"), [(0, 4), (4, 0), (1, 1), (16, 17), (700, 3), (3, 700), (257, 60), (60, 300)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_sizes(backend, n, m, dtype):
    a, b = two_sets(n, m, backend, dtype, extent=5 if n * m < 2 else 200)
    found = check_iou(a, b), check_iou(a, b, "iof"), check_points(a[:, :2], b)
    assert all(found) == (n * m > 0)


@pytest.mark.parametrize("leads", [((3,), (3,)), ((), (2,)), ((2, 1), (3,)), ((2, 3, 2), ()), ((0,), ())], ids=str)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int32])
def test_batches_types_and_strides(device, leads, dtype):
    a, b = two_sets(math.prod(leads[0]) * 40, math.prod(leads[1]) * 7, device, dtype, extent=150)
    a, b = a.view(*leads[0], 40, 5)[..., ::2, :], b.view(*leads[1], 7, 5)
    check_iou(a, b), check_iou(b, a), check_points(a[..., :2], b)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("seed", range(3))
def test_wild_numbers(backend, dtype, seed):
    a, b = two_sets(*[(300, 90), (90, 300), (20, 20)][seed], backend, dtype)
    huge = torch.finfo(dtype).max
    wild = a.new_tensor([math.nan, math.inf, -math.inf, 0, 1e-42, 1e-20, 1e20, -1e30, huge, -huge])
    generator = torch.Generator().manual_seed(seed)
    for values in (a.view(-1), b.view(-1)):
        places = torch.randperm(len(values), generator=generator)[: len(values) // 8]
        values[places] = wild[torch.randint(len(wild), places.shape, generator=generator)]
    assert check_iou(a, b) and check_iou(a, b, "iof") and check_points(a[:, :2], b)
    assert check_iou(a * math.nan, b) == len(a) * len(b)
    assert check_points(a[:, :2] * math.nan, b) == 0


@pytest.mark.parametrize("angle", [0.8, -0.3, 2.5])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_long_slanted_boxes(backend, angle, offset):
    boxes = torch.cat([scenes.marina(300, angle)[0], scenes.marina(40, angle + 1)[0]]).to(backend)
    boxes[:, :2] += offset
    corners = rotloss.box_convert(boxes[::3], "rotloss", "corners").flatten(0, 1)
    assert check_iou(boxes, boxes[::3]) and check_points(corners, boxes)


@pytest.mark.parametrize("quarters", range(4))
def test_outlines_and_boxes_with_no_area(backend, quarters):
    grid = torch.cartesian_prod(torch.arange(-25.0, 26), torch.arange(-25.0, 26)).to(backend)
    sides = [(40, 4), (4, 0), (0, 0)] * 20
    boxes = grid.new_tensor([[i % 5, 0, w, h, quarters * math.pi / 2] for i, (w, h) in enumerate(sides)])
    assert check_points(grid, boxes) == 20 * (41 * 5 + 5 + 1)
    assert check_iou(boxes, boxes)


@pytest.mark.parametrize("threads", [1, 2])
def test_many_boxes_of_many_sizes(real_device, threads, set_threads):
    set_threads(threads)
    a, b = two_sets(5000, 4500, real_device, extent=4000)
    a[::3, 2:4] *= torch.logspace(-2, 2, 1667, device=real_device)[:, None]
    assert check_iou(a, b) and check_iou(b, a) and check_points(b[:, :2] - 2000, a - a.new_tensor([2000] * 2 + [0] * 3))


def test_a_million_by_a_million():
    """A search of every pair would not end. In the marina all upright bounds overlap, and padding lies in one place."""
    count = 1_000_000
    boxes = torch.cat([scenes.marina(count // 2)[0], torch.zeros(count // 2, 5)]).double()
    (rows, columns), _ = sparse.box_iou(boxes, boxes)
    assert len(rows) == 3 * count // 2 - 2 and (rows - columns).abs().max() == 1


@pytest.mark.parametrize("shape", [(500, 60), (60, 500)])
def test_the_best_pairs_are_never_left_out(device, shape):
    a, b = (x.view(2, -1, 5).round() for x in two_sets(2 * shape[0], 2 * shape[1], device, extent=150))
    a[:, 1], b[:, 1] = a[:, 0], b[:, 0]  # ties
    indices, values = nonzero_pairs(_formulas.IOU, a, b, only_best=True)
    dense = rotloss.box_iou(a, b)
    assert torch.equal(dense[tuple(indices)], values)
    best = (dense > 0) & ((dense == dense.amax(1, True)) | (dense == dense.amax(2, True)))
    assert best[tuple(indices)].sum() == best.sum()


def test_equals_the_reference(device):
    a, b = (x.view(2, -1, 5) for x in two_sets(200, 60, device, torch.float64))
    a[0, 3, 2] = math.nan
    assert_close(sparse.box_iou(a, b, mode="iof"), reference_sparse.box_iou(a, b, mode="iof"), equal_nan=True)
    assert_close(sparse.points_in_boxes(a[..., :2], b), reference_sparse.points_in_boxes(a[..., :2], b))


@pytest.mark.parametrize("module", [sparse, reference_sparse], ids=["kernel", "reference"])
def test_gradients_are_the_dense_ones(device, module):
    a, b = two_sets(60, 40, device, torch.float64)
    a, b = a.view(2, 30, 5).requires_grad_(), b.requires_grad_()
    expected = torch.autograd.grad(rotloss.box_iou(a, b).square().sum(), (a, b))
    assert_close(torch.autograd.grad(module.box_iou(a, b)[1].square().sum(), (a, b)), expected)


def test_a_gradient_changes_no_value(device):
    a, b = two_sets(60, 40, device)
    assert_close(sparse.box_iou(a, b), sparse.box_iou(a.requires_grad_(), b), rtol=0, atol=0)


def test_it_compiles(real_device):
    def total(a, b):
        return sparse.box_iou(a, b)[1].sum() + sparse.points_in_boxes(a[:, :2], b).sum()

    a, b = two_sets(60, 40, real_device)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert_close(torch.compile(total, fullgraph=True, dynamic=True, backend="aot_eager")(a, b), total(a, b))
    torch.library.opcheck(torch.ops.rotloss.nonzero_pairs, ("overlap", [0.0], a[None], b[None], False))


def test_a_result_too_large_for_memory_is_refused_before_it_is_all_counted(monkeypatch):
    monkeypatch.setattr(_backends.Backend, "memory", lambda self: 2**26)
    boxes = torch.ones(300_000, 5)
    with pytest.raises(torch.OutOfMemoryError, match=r"of the 90,000,000,000 pairs touch.*pass the boxes in slices"):
        sparse.box_iou(boxes, boxes)
    assert sparse.box_iou(boxes[:1000], boxes[:1000])[1].tolist() == [1] * 1_000_000


def test_a_large_result_that_might_not_have_fitted(monkeypatch):
    """It is counted first, and found again."""
    monkeypatch.setattr(_backends.Backend, "memory", lambda self: 2**29)
    points, boxes = torch.zeros(3000, 2), torch.ones(6000, 5)
    boxes[::2, 0], boxes[1::2, :2] = 9, 0
    rows, columns = sparse.points_in_boxes(points, boxes)
    assert torch.equal(rows * 6000 + columns, torch.arange(1, 18_000_000, 2))


@pytest.mark.parametrize("module", [sparse, reference_sparse], ids=["kernel", "reference"])
def test_bad_input(module):
    with pytest.raises(ValueError, match="mode must be one of"):
        module.box_iou(torch.ones(2, 5), torch.ones(2, 5), mode="giou")
    with pytest.raises(ValueError, match=r"b must have shape \(\.\.\., N, 5\), got \(5,\)"):
        module.box_iou(torch.ones(2, 5), torch.ones(5))
    with pytest.raises(ValueError, match="leading dimensions of points and boxes must broadcast"):
        module.points_in_boxes(torch.ones(3, 4, 2), torch.ones(2, 4, 5))


def test_only_best_shortens_the_list():
    a, b = two_sets(500, 60, "cpu", extent=150)
    assert len(nonzero_pairs(_formulas.IOU, a, b, only_best=True)[1]) < len(sparse.box_iou(a, b)[1]) / 2


def test_forward_mode():
    a, b = two_sets(9, 9, "cpu", extent=50)
    found = torch.func.jvp(lambda x: sparse.box_iou(x, b)[1].sum(), (a,), (a,))
    assert_close(found, torch.func.jvp(lambda x: rotloss.box_iou(x, b).sum(), (a,), (a,)))
    with torch.autograd.forward_ad.dual_level():
        inside = sparse.points_in_boxes(a[:, :2], b)
    assert torch.equal(inside, sparse.points_in_boxes(a[:, :2], b))


def test_the_twin_works_in_slices(monkeypatch):
    a, b = two_sets(20, 10, "cpu", extent=1000)
    sizes, real = [], sets.all_pairs
    monkeypatch.setattr(sets, "_PAIRS_AT_ONCE", 50)
    monkeypatch.setattr(
        sets, "weighted_rows", lambda f, x, y, real=sets.weighted_rows: sizes.append(len(x)) or real(f, x, y)
    )
    assert_close(rotloss.reference.box_iou(a, b), rotloss.box_iou(a, b))
    monkeypatch.setattr(sets, "all_pairs", lambda f, x, y: sizes.append(len(x)) or real(f, x, y))
    assert_close(reference_sparse.box_iou(a, b), sparse.box_iou(a, b))
    assert sizes[:-1] == [5] * 12  # the last call is for the pairs that touch
