"""The CUDA launchers across their blocks, chunks and rounds."""

import pytest
import torch
from cases import pairs, with_gradients
from torch.testing import assert_close

import rotloss
from benchmarks import scenes
from rotloss import _native


@pytest.mark.parametrize("n", [1, 5, 31, 33, 64, 255, 257, 513])
@pytest.mark.parametrize("m", [8, 32, 63, 129, 256, 300])
def test_matrices_around_the_tiles(device, n, m):
    a, b = scenes.scattered(n, 400).to(device).double(), scenes.scattered(m, 400, 1).to(device).double()
    for call in (lambda lib, a, b: lib.box_iou(a, b), lambda lib, a, b: lib.smooth_l1_loss(b, a[:, None])):
        assert_close(*(with_gradients(lambda *x: call(lib, *x), a, b) for lib in (rotloss, rotloss.reference)))  # noqa: B023


@pytest.mark.parametrize("shape", [(1, 5, 20_000), (1, 20_000, 5), (2, 40, 3000)])
def test_gradients_that_several_blocks_sum(device, shape):
    batch, n, m = shape
    a, b = (scenes.scattered(batch * k, 300, k).view(batch, k, 5).to(device).double() for k in (n, m))
    assert_close(with_gradients(rotloss.box_iou, a, b), with_gradients(rotloss.reference.box_iou, a, b))


@pytest.mark.parametrize("count", [256, 257, 5000])
def test_sums_in_a_small_workspace(device, count, monkeypatch):
    monkeypatch.setattr(_native, "_PARTIAL_SUMS", 3)
    pred, target = pairs(count, device, torch.float64)
    for first, second in ((pred, target), (pred[:, None], target[:9])):
        assert_close(*(with_gradients(lib.gwd_loss, first, second) for lib in (rotloss, rotloss.reference)))


@pytest.mark.cuda_on_cpu
def test_a_capped_grid_serves_any_size(simulator):
    pred, target = pairs(5000, dtype=torch.float64)

    def results():
        rows = with_gradients(lambda p, t: rotloss.diou_loss(p, t, reduction="none") * p[:, 0], pred, target)
        matrix = with_gradients(rotloss.box_iou, pred[:600], target[:600])
        return rows, matrix, with_gradients(rotloss.polar_radii, pred[:9], n=900), rotloss.nms(pred, pred[:, 0], 0.1)

    expected = results()
    simulator.most_blocks = 2
    assert_close(results(), expected, atol=0, rtol=0)


@pytest.mark.cuda_on_cpu
def test_launches_of_each_call(simulator):
    def launches(function, *inputs):
        before = simulator.launches
        function(*inputs)
        return (simulator.launches - before) // 2  # each runs in both orders

    pred, target = pairs(5000)
    assert launches(lambda *x: rotloss.jiou_loss(*x).backward(), pred[:256].requires_grad_(), target[:256]) == 2
    assert launches(rotloss.jiou_loss, pred, target) == 2
    assert launches(lambda *x: rotloss.jiou_loss(*x, n=64), pred[:99], target[:99]) == 2  # on many blocks
    assert launches(rotloss.box_iou, pred[:99], target[:99]) == 1
    assert launches(rotloss.polar_radii, pred[:9]) == 2
    assert launches(rotloss.nms, pred, pred[:, 0], 0.5) == 6


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_subnormal_numbers_count_as_zero(backend, dtype):
    subnormal = torch.finfo(dtype).tiny / 100
    box, flat = torch.tensor([[[0, 0, subnormal, 1e-19, 0]], [[0, 0, 0, 1e-19, 0]]], dtype=dtype, device=backend)
    for name in [*(name for name in rotloss.__all__ if name.endswith("_loss")), "jiou", "box_iou"]:
        actual = with_gradients(getattr(rotloss, name), box, box.clone())
        assert_close(actual, with_gradients(getattr(rotloss, name), flat, flat.clone()), atol=0, rtol=0)
        assert all(x.isfinite().all() for x in actual)


@pytest.mark.parametrize("rows", [1, 9, 300])
@pytest.mark.parametrize("n", [64, 721, 40_000])
def test_a_warp_shares_each_sampled_jiou(device, rows, n):
    pred, target = pairs(rows if n < 1000 else 2, device, torch.float64)
    weight = (torch.arange(len(pred), device=device) % 3 != 1).double()
    for reduction in ("none", "sum"):
        options = {"weight": weight, "n": n, "reduction": reduction}
        assert_close(*(with_gradients(lib.jiou_loss, pred, target, **options) for lib in (rotloss, rotloss.reference)))


def test_many_sampled_jious_have_a_thread_each(device):
    pred, target = pairs(8200, device, torch.float64)
    whole = with_gradients(rotloss.jiou_loss, pred, target, n=64, reduction="none")
    part = with_gradients(rotloss.jiou_loss, pred[-50:], target[-50:], n=64, reduction="none")
    assert_close([x[-50:] for x in whole], list(part))
