"""The shapes, gradients and limits of pairwise IoU."""

import math

import pytest
import torch
from cases import with_gradients
from torch.testing import assert_close

import rotloss
from benchmarks import scenes


def boxes(*shape, device="cpu", seed=0, extent=300):
    return scenes.scattered(math.prod(shape), extent, seed).view(*shape, 5).to(device, torch.float64)


@pytest.mark.parametrize("mode", ["iou", "iof"])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (17, 33), (129, 257), (3, 1025), (1025, 3), (1030, 11), (0, 4), (4, 0)])
def test_equals_the_aligned_kernel(backend, mode, n, m, set_threads):
    set_threads(2)
    a, b = boxes(n, device=backend), boxes(m, device=backend, seed=1)
    k = torch.linspace(-1, 2, n * m, device=backend).view(m, n).T
    expected = with_gradients(lambda a, b: rotloss.box_iou(a[:, None], b, aligned=True, mode=mode) * k, a, b)
    assert_close(with_gradients(lambda a, b: rotloss.box_iou(a, b, mode=mode) * k, a, b), expected)
    single = with_gradients(lambda a, b: rotloss.box_iou(a, b, mode=mode) * k, a.float(), b.float())
    assert_close(single, expected, atol=2e-4, rtol=1e-4, check_dtype=False)


@pytest.mark.parametrize("lib", [rotloss, rotloss.cuboid], ids=["2D", "cuboid"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("n", "m"), [(40, 5), (40, 13), (40, 48), (20, 1027)])
def test_rows_that_meet_every_box_among_rows_that_meet_few(backend, lib, dtype, n, m):
    """The CPU writes each kind of row in its own way, and must leave no number of the result unwritten."""
    a, b = boxes(n, extent=1500), boxes(m, seed=1, extent=1500)
    a[[0, 1, 2, 7, 10, 11, n - 1], 2:4] *= 300
    a, b = ((x if lib is rotloss else scenes.raised(x)).to(backend, dtype) for x in (a, b))
    expected = with_gradients(lambda a, b: lib.box_iou(a.repeat_interleave(m, 0), b.repeat(n, 1), aligned=True), a, b)
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)  # fills new tensors with NaN
    try:
        value, *gradients = with_gradients(lib.box_iou, a, b)
    finally:
        torch.use_deterministic_algorithms(before)
    assert_close(value.flatten(), expected[0], atol=1e-7, rtol=1e-5)
    assert_close(gradients, list(expected[1:]))


@pytest.mark.parametrize("mode", ["iou", "iof"])
def test_batches_broadcast_as_in_the_reference(device, mode):
    a, b = boxes(2, 1, 7, device=device, extent=80), boxes(3, 20, device=device, seed=1, extent=80)
    actual = with_gradients(rotloss.box_iou, a, b, mode=mode)
    assert actual[0].shape == (2, 3, 7, 20)
    assert_close(actual, with_gradients(rotloss.reference.box_iou, a, b, mode=mode))


def test_gradcheck(device):
    a, b = (boxes(4, device=device, seed=seed, extent=40).requires_grad_() for seed in (0, 1))
    assert torch.autograd.gradcheck(rotloss.box_iou, (a, b))
    assert torch.autograd.gradgradcheck(rotloss.box_iou, (a, b), fast_mode=True)


def test_two_million_by_five_either_way(real_device):
    few, many = boxes(5, device=real_device).float(), boxes(2_000_000, device=real_device, seed=1).float()
    wide, tall = rotloss.box_iou(few, many), rotloss.box_iou(many, few)
    assert (wide - tall.T).abs().max() < 2e-5
    assert_close(tall[-500:], rotloss.reference.box_iou(many[-500:], few))


def test_threads_do_not_change_a_bit(set_threads):
    a, b = boxes(300).float(), boxes(1100, seed=1).float()
    results = []
    for threads in (1, 2, 3):
        set_threads(threads)
        results.append(with_gradients(rotloss.box_iou, a, b))
    assert_close(results[1:], [results[0]] * 2, atol=0, rtol=0)


@pytest.mark.parametrize("column", range(5))
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_non_finite_box_spoils_only_its_own_pairs(lib, device, column, bad):
    a, b = boxes(6, device=device, extent=100), boxes(20, device=device, seed=1)
    clean = with_gradients(lib.box_iou, a[1:], b[1:])
    a[0, column] = b[0, column] = bad
    value, grad_a, grad_b = with_gradients(lib.box_iou, a, b)
    assert all(x.isnan().all() for x in (value[0], value[:, 0], grad_a[0], grad_b[0]))
    value, grad_a, grad_b = with_gradients(lambda a, b: lib.box_iou(a, b)[1:, 1:], a, b)
    assert_close((value, grad_a[1:], grad_b[1:]), clean)
    assert (grad_a[0] == 0).all()


def test_an_impossible_matrix_is_refused(real_device):
    many = torch.ones(5, device=real_device).expand(3_000_000, 5)
    with pytest.raises(torch.OutOfMemoryError, match="GiB"):
        rotloss.box_iou(many, many)


def test_bad_shapes(lib):
    with pytest.raises(ValueError, match=r"a must have shape \(\.\.\., N, 5\)"):
        lib.box_iou(torch.ones(5), torch.ones(2, 5))
    with pytest.raises(ValueError, match="must broadcast"):
        lib.box_iou(torch.ones(2, 4, 5), torch.ones(3, 4, 5))
