"""What only a GPU has: a real driver, streams, graphs and several devices."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cases
import pytest
import torch
from cases import with_gradients
from torch.testing import assert_close

import rotloss
from rotloss import _backends
from rotloss._cuda import compilation, devices, fallback, nvrtc
from rotloss._extension import C

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


def pairs(count, device, seed=0):
    return cases.pairs(count, device, torch.float64, seed=seed)


def everything(a, b):
    loss = rotloss.jiou_loss(a, b, reduction="sum") + rotloss.giou_loss(a, b, reduction="none").sum()
    return loss + rotloss.box_iou(a[:300], b[:200]).sum() + rotloss.polar_radii(a, 8).sum()


def with_nms(a, b):
    return (
        *with_gradients(everything, a, b),
        rotloss.nms(a, b[:, 0], 0.3),
        *rotloss.fuse(a, b[:, 0], 0.3),
        *rotloss.sparse.box_iou(a, b[:99]),
    )


@pytest.fixture
def nothing_loaded(monkeypatch):
    """Makes the next call of each kernel a first call."""
    gpus = devices.Devices(devices.open_gpu)
    monkeypatch.setattr(_backends, "GPUS", gpus)
    monkeypatch.setattr(fallback, "GPUS", gpus)
    monkeypatch.setattr(_backends.CUDA, "devices", gpus)
    return gpus


def test_the_driver_loads_every_kernel():
    """It also fills the cache for the other tests, on all cores."""
    assert rotloss.backends().cuda
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(devices.GPUS[0].load, range(len(C.cuda.catalogue()))))


def test_a_first_call_while_a_graph_is_captured(nothing_loaded):
    pred, target = pairs(5000, "cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        value = everything(pred, target)
    graph.replay()
    assert_close(value.cpu(), everything(pred.cpu(), target.cpu()))


def test_a_first_call_on_a_new_thread(nothing_loaded):
    pred, target = pairs(5000, "cuda")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: with_nms(pred, target), range(4)))
    assert_close(results, [with_nms(pred.cpu(), target.cpu())] * 4, check_device=False)


def test_ptx_for_an_earlier_gpu_gives_the_same_bits(nothing_loaded):
    """That is what a GPU gets which is newer than torch's NVRTC."""
    compiler, inputs = nvrtc.of_torch(), pairs(5000, "cuda")
    expected, target = with_nms(*inputs), f"compute_{compiler.architectures[0]}"
    nothing_loaded[0] = devices.open_device(
        devices.DRIVER, 0, lambda header, name: compilation.compiled_kernel(compiler, target, header, name)
    )
    assert_close(with_nms(*inputs), expected, atol=0, rtol=0)


@pytest.mark.parametrize("failing", ["rows_", "scale_", "pairs_", "polar_", "settle_", "add_votes_", "sparse_"])
def test_a_kernel_that_does_not_compile_costs_one_warning(nothing_loaded, monkeypatch, failing):
    def compile_all_but_one(compiler, target, header, name):
        if failing in name:
            raise nvrtc.CannotLoad("a fault in NVRTC")
        return compilation.compiled_kernel(compiler, target, header, name)

    monkeypatch.setattr(devices, "compiled_kernel", compile_all_but_one)
    inputs = pairs(400, "cuda")
    with pytest.warns(RuntimeWarning, match="plain PyTorch on the GPU: a fault in NVRTC") as caught:
        results = [with_nms(*inputs) for _ in range(2)]
    assert len(caught) == 1 and all(x.is_cuda for x in results[0])
    assert_close(results, [with_nms(*(x.cpu() for x in inputs))] * 2, check_device=False)


def test_processes_that_share_an_empty_cache(tmp_path):
    code = "import torch, rotloss; print(rotloss.box_iou(*torch.ones(2, 1, 5, device='cuda')).item())"
    command, environment = (
        [sys.executable, "-W", "error::RuntimeWarning", "-c", code],
        os.environ | {"TORCH_HOME": str(tmp_path)},
    )
    ranks = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [rank.communicate()[0] for rank in ranks] == ["1.0\n"] * 3
    assert len(list(tmp_path.glob("hub/rotloss/*"))) == 2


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
