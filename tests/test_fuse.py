"""Fusion against numbers worked by hand, against a naive loop, and against its twin."""

import functools
import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rotloss
from benchmarks import scenes


def scene(count, device, dtype=torch.float64, **options):
    return tuple(x.to(device, dtype) for x in scenes.detections(count, **options))


def naive_centres(boxes, scores, threshold, labels=None):
    """The weighted mean of each cluster's centres, with the clusters taken from the matrix of IoUs."""
    keep = rotloss.nms(boxes, scores, threshold, labels)
    removes = rotloss.box_iou(boxes[keep], boxes) > threshold
    if labels is not None:
        removes &= labels[keep, None] == labels
    cluster = removes.byte().argmax(0)
    cluster[keep] = torch.arange(len(keep), device=keep.device)
    weighted = torch.column_stack([boxes[:, :2] * scores[:, None], scores]).cpu()
    sums = weighted.new_zeros(len(keep), 3).index_add(0, cluster.cpu(), weighted)
    return (sums[:, :2] / sums[:, 2:]).to(boxes.device)


def respelled(boxes, seed):
    """The same rectangles, with other quarter turns and signs of the sides."""
    generator = torch.Generator().manual_seed(seed)
    quarters = torch.randint(-5, 6, (len(boxes), 1), generator=generator).to(boxes)
    signs = torch.randint(2, (len(boxes), 2), generator=generator).to(boxes) * 2 - 1
    sides = torch.where(quarters % 2 == 1, boxes[:, 2:4].flip(1), boxes[:, 2:4]) * signs
    return torch.cat([boxes[:, :2], sides, boxes[:, 4:] + quarters * (math.pi / 2)], 1)


def assert_same_rectangles(a, b, atol):
    corners = [rotloss.box_convert(x.double(), "rotloss", "corners") for x in (a, b)]
    assert (corners[0][:, :, None] - corners[1][:, None]).norm(dim=-1).amin(-1).max() <= atol


def test_a_cluster_is_the_mean_weighted_by_score(lib, device):
    boxes = torch.tensor([[4, 0, 44, 12, 0.4], [100, 0, 8, 8, 0], [0, 2, 40, 10, 0.2]], device=device)
    result = lib.fuse(boxes, boxes.new_tensor([0.25, 0.5, 0.75]), 0.3)
    assert_close(result.boxes, boxes.new_tensor([[1, 1.5, 41, 10.5, 0.25], [100, 0, 8, 8, 0]]))
    assert (result.scores.tolist(), result.keep.tolist()) == ([0.75, 0.5], [2, 1])


def test_a_box_joins_the_best_kept_box_that_removes_it(lib, device):
    """The last box overlaps the second most, the third, which is removed, too."""
    boxes = torch.tensor([[x, 0, 10, 10, 0.0] for x in (0, 8, 1, 5)], device=device)
    fused, _, keep = lib.fuse(boxes, boxes.new_tensor([1, 0.9, 0.5, 0.5]), 0.3)
    assert keep.tolist() == [0, 1]
    assert_close(fused[:, 0], boxes.new_tensor([1.5, 8]))


@pytest.mark.parametrize("count", [0, 1, 2, 17, 257, 1025])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_one_view_keeps_what_nms_keeps(backend, count, dtype):
    boxes, scores = scene(count, backend, dtype)
    labels = torch.arange(count, device=backend) % 2
    result = rotloss.fuse(boxes, scores, 0.4, labels)
    assert torch.equal(result.keep, rotloss.nms(boxes, scores, 0.4, labels))
    assert torch.equal(result.scores, scores[result.keep])
    assert result.boxes.shape == (len(result.keep), 5)
    if count:
        assert_close(result.boxes[:, :2], naive_centres(boxes, scores, 0.4, labels))


@pytest.mark.parametrize(("per_object", "threshold"), [(3, 0.4), (200, 0.75), (4400, 0.6)])
def test_leaders_in_earlier_rounds_of_a_gpu(device, per_object, threshold):
    """In large clusters several kept boxes remove the same box, and only the best may get its vote."""
    boxes, scores = scene(8800, device, per_object=per_object)
    result = rotloss.fuse(boxes, scores, threshold)
    assert_close(result.boxes[:, :2], naive_centres(boxes, scores, threshold), atol=1e-9, rtol=0)


@pytest.mark.parametrize("view_count", [1, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_equals_the_reference(device, dtype, view_count):
    boxes, scores = scene(400, device, dtype)
    boxes, scores = respelled(boxes, 0), (scores * 16).round() / 16 - 0.125  # ties, zeros and negative scores
    boxes[::40, 4] += 2000 * math.pi
    boxes[1::40, 0], scores[2::40], scores[3::80] = math.nan, math.nan, math.inf
    index = torch.arange(400, device=device)
    options = {"labels": index % 2, "views": index % view_count, "view_count": view_count}
    assert_close(*(tuple(lib.fuse(boxes, scores, 0.3, **options)) for lib in (rotloss, rotloss.reference)))


@pytest.mark.parametrize("view_count", [1, 4])
@pytest.mark.parametrize("score_type", [torch.float16, torch.float32, torch.float64, torch.int32])
@pytest.mark.parametrize("box_type", [torch.float32, torch.float64])
def test_strided_columns_of_any_type(device, box_type, score_type, view_count):
    boxes, scores = scene(300, device, box_type)
    scores = (scores * 64).round().to(score_type).repeat_interleave(2)[::2]
    views = (torch.arange(900, device=device) % view_count)[::3]
    found, expected = (
        lib.fuse(boxes, scores, 0.3, views=views, view_count=view_count) for lib in (rotloss, rotloss.reference)
    )
    assert_close(tuple(found), tuple(expected))


@pytest.mark.parametrize("squares", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_spelling_does_not_matter(lib, device, squares, seed):
    boxes, scores = scene(200, device, seed=seed)
    if squares:
        boxes[:, 3], boxes[:, 4] = boxes[:, 2], torch.arange(200).to(boxes) * (math.pi / 16)
    first, second = (lib.fuse(x, scores, 0.4) for x in (boxes, respelled(boxes, seed)))
    assert torch.equal(first.keep, second.keep)
    assert_same_rectangles(first.boxes, second.boxes, 1e-9)


@pytest.mark.parametrize("sides", [(20, 20), (22, 18)])
def test_a_member_at_45_degrees_gives_one_result_in_every_spelling(lib, device, sides):
    boxes = torch.tensor([[0, 0, 20, 20, 0.3], [1, 0, *sides, 0.3 + math.pi / 4]], device=device)
    for seed in range(8):
        fused = lib.fuse(respelled(boxes, seed), boxes.new_tensor([0.5, 0.5]), 0.5).boxes
        assert_same_rectangles(fused, boxes.new_tensor([[0.5, 0, 20, 20, 0.3]]), 1e-3)


def test_upright_and_lone_boxes_stay_as_they_are(lib, device):
    boxes = torch.tensor([[0, 0, 8, 4, 0], [1, 0, 8, 5, 0], [90.1, 7.3, 5.5, 9.7, -40.2]], device=device)
    fused = lib.fuse(boxes, boxes.new_tensor([0.9, 0.6, 0.3]), 0.5).boxes
    assert fused[0, 4] == 0 and torch.equal(fused[1], boxes[2])


def test_a_score_is_the_mean_of_each_views_best(lib, device):
    boxes = torch.tensor([[x, 0, 10, 10, 0.0] for x in (0, 50, 50, 50, 50)], device=device)
    scores, views = boxes.new_tensor([0.9, 0.6, 0.3, 0.5, 0.4]), torch.tensor([1, 0, 0, 2, 1], device=device)
    result = lib.fuse(boxes, scores, 0.5, views=views, view_count=4)
    assert result.keep.tolist() == [1, 0] and result.boxes[:, 0].tolist() == [50, 0]
    assert_close(result.scores, boxes.new_tensor([1.5 / 4, 0.9 / 4]))
    assert lib.fuse(boxes[:0], scores[:0], 0.5, views=views[:0], view_count=4).boxes.shape == (0, 5)


@pytest.mark.parametrize("score", [math.nan, 0, -1, -math.inf])
def test_a_box_without_a_positive_score_has_no_vote(lib, device, score):
    boxes = torch.tensor([[0, 0, 40, 10, 0], [2, 0, 40, 10, 0], [math.inf, 0, 40, 10, 0]], device=device)
    for leader in (0.9, 0):
        assert lib.fuse(boxes, boxes.new_tensor([leader, score, 1]), 0.5).boxes.tolist() == [[0, 0, 40, 10, 0]]


@pytest.mark.parametrize("scale", [2.0**-50, 2.0**100])
def test_scale_does_not_matter(device, scale):
    boxes, scores = scene(300, device, torch.float32)
    factor = boxes.new_tensor([scale] * 4 + [1])
    assert_close(rotloss.fuse(boxes * factor, scores, 0.4).boxes / factor, rotloss.fuse(boxes, scores, 0.4).boxes)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_wild_numbers_give_finite_boxes(device, dtype):
    huge = torch.finfo(dtype).max
    wild = torch.tensor([0, 1, 1e-42, 1e-20, 1e20, -1e30, huge, -huge, huge / 3, huge * 0.9], dtype=dtype)
    rows = wild[torch.randint(len(wild), (3000, 6), generator=torch.Generator().manual_seed(0))].to(device)
    assert rotloss.fuse(rows[:, :5], rows[:, 5], 0).boxes.isfinite().all()


def test_the_same_bits_on_every_run(real_device, set_threads):
    boxes, scores = scene(30_000, real_device, torch.float32, per_object=300)
    labels, results = torch.arange(30_000, device=real_device) % 5, []
    for threads in (1, 2, 2):
        set_threads(threads)
        results.append(tuple(rotloss.fuse(boxes, scores, 0.4, labels)))
    assert_close(results[1:], results[:1] * 2, atol=0, rtol=0)


def test_a_detectors_half_precision_columns(lib, device):
    boxes, scores = scene(300, device)
    output = torch.column_stack([boxes, scores, scores.mul(99).round() % 3]).half().requires_grad_()
    before = output.detach().clone()
    result = lib.fuse(output[:, :5], output[:, 5], 0.3, output[:, 6])
    expected = rotloss.fuse(before[:, :5].float(), before[:, 5].float(), 0.3, before[:, 6].long())
    assert_close(tuple(result), tuple(expected))
    assert not result.boxes.requires_grad and torch.equal(output, before)


@pytest.mark.parametrize("view_count", [1, 2])
def test_compiles(real_device, view_count):
    boxes, scores = scene(90, real_device)
    views = torch.arange(90, device=real_device) % view_count

    def function(boxes, scores):
        return rotloss.fuse(boxes, scores, 0.3, views=views, view_count=view_count)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        result = torch.compile(function, fullgraph=True, backend="aot_eager")(boxes, scores)
    assert_close(result._asdict(), function(boxes, scores)._asdict())


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"boxes": torch.ones(3, 7)}, ValueError, r"boxes must have shape \(\.\.\., 5\)"),
        ({"iou_threshold": 50}, ValueError, "iou_threshold must be from 0 to 1"),
        ({"view_count": 2}, ValueError, "view_count=2 needs views"),
        ({"view_count": 2.0}, TypeError, "view_count must be an integer"),
        ({"view_count": 0}, ValueError, "view_count must be from 1 to 256"),
        ({"view_count": 10**9}, ValueError, "view_count must be from 1 to 256"),
        ({"views": torch.arange(3)}, ValueError, "got 0 to 2 with view_count=1"),
        ({"views": -torch.arange(3), "view_count": 3}, ValueError, "got -2 to 0 with view_count=3"),
        ({"views": torch.zeros(3)}, TypeError, "views must hold integers"),
        ({"views": torch.arange(2)}, ValueError, r"views must have shape \(3,\)"),
    ],
)
def test_bad_input(lib, arguments, error, message):
    with pytest.raises(error, match=message):
        lib.fuse(**{"boxes": torch.ones(3, 5), "scores": torch.ones(3), "iou_threshold": 0.5, **arguments})


@pytest.mark.parametrize("count", [200, 1, 0])
def test_the_form_that_is_exported_gives_the_kernels_results(count, monkeypatch):
    """Its operations, run one by one. test_onnx.py runs the real thing."""

    def while_loop(goes_on, step, state):
        while goes_on(*state):
            state = step(*state)
        return state

    def results(lib):
        merged = lib.fuse(boxes, scores, 0.4, rows % 3, views=rows % 4, view_count=4)
        return *merged, *lib.fuse(boxes, scores, 0.2), lib.cuboid.nms(scenes.raised(boxes), scores, 0.3)

    (boxes, scores), rows = scenes.detections(count), torch.arange(count)
    scores = (scores * 8).round() / 8
    boxes[3::50, 2], scores[4::50] = math.inf, math.nan
    monkeypatch.setattr(torch, "while_loop", while_loop, raising=False)
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True, raising=False)
    monkeypatch.setattr("rotloss._twins.fusion.check_range", pytest.fail)  # a graph cannot look at the numbers
    assert_close(results(rotloss.reference), results(rotloss))


def test_view_count_may_be_numpys_integer():
    boxes, scores = scenes.detections(9)
    fuse = functools.partial(rotloss.fuse, boxes, scores, 0.5, views=torch.arange(9) % 2)
    assert_close(fuse(view_count=np.int64(2)), fuse(view_count=2))
    for wrong in (True, 2.0):
        with pytest.raises(TypeError, match="view_count must be an integer"):
            fuse(view_count=wrong)
