"""What only a GPU has: streams, graphs and several devices."""

import pytest
import torch
from cases import pairs, with_gradients
from torch.testing import assert_close

import rotloss

pytestmark = pytest.mark.skipif(not rotloss.backends().cuda, reason="needs a GPU and the CUDA kernels")


def everything(a, b):
    return rotloss.jiou_loss(a, b) + rotloss.box_iou(a[:300], b[:200]).mean() + rotloss.polar_radii(a, 8).mean()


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
    expected, late = with_gradients(everything, pred, target), torch.zeros_like(pred)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        result = with_gradients(everything, late.copy_(pred), target)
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
    expected = with_gradients(everything, *pairs(5000, "cuda:0"))
    assert_close(with_gradients(everything, *pairs(5000, "cuda:1")), expected, check_device=False)
    assert torch.cuda.current_device() == 0
