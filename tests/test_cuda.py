"""What only a GPU has: streams, graphs and several devices."""

import cases
import pytest
import torch
from cases import with_gradients
from torch.testing import assert_close

import rotloss

BUILT = torch.cuda.is_available() and rotloss.backends().cuda_version
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not BUILT, reason="needs a GPU and the CUDA kernels")]


def pairs(count, device, seed=0):
    return cases.pairs(count, device, torch.float64, seed=seed)


def everything(a, b):
    loss = rotloss.jiou_loss(a, b, reduction="sum") + rotloss.giou_loss(a, b, reduction="none").sum()
    return loss + rotloss.box_iou(a[:300], b[:200]).sum() + rotloss.polar_radii(a, 8).sum()


def with_nms(a, b):
    return *with_gradients(everything, a, b), rotloss.nms(a, b[:, 0], 0.3)


def test_kernels_that_were_built_also_load():
    assert rotloss.backends().cuda


def test_nothing_waits_for_the_gpu():
    pred, target = pairs(5000, "cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        result = with_gradients(everything, pred, target)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_close(result, with_gradients(everything, pred.cpu(), target.cpu()), check_device=False)


def test_the_current_stream_is_used():
    pred, target = pairs(5000, "cuda")
    expected, late = with_nms(pred, target), torch.zeros_like(pred)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        result = with_nms(late.copy_(pred), target)
    torch.cuda.synchronize()
    assert_close(result, expected)


def test_graph_capture():
    pred, target = pairs(5000, "cuda")
    graphed = torch.cuda.make_graphed_callables(
        everything, (pred.clone().requires_grad_(), target.clone().requires_grad_())
    )
    for seed in (1, 2):
        pred, target = pairs(5000, "cuda", seed=seed)
        assert_close(with_gradients(graphed, pred, target), with_gradients(everything, pred, target))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_device_that_is_not_current():
    expected = with_nms(*pairs(5000, "cuda:0"))
    assert_close(with_nms(*pairs(5000, "cuda:1")), expected, check_device=False)
    assert torch.cuda.current_device() == 0
