"""Back ends, threads and processes."""

import math
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from cases import pairs, with_gradients
from torch.testing import assert_close

import rotloss
from benchmarks import scenes
from rotloss import _backends, _threads, _torch
from rotloss._extension import C


def work(seed):
    pred, target = pairs(3000, seed=seed)
    boxes, scores = scenes.detections(2000, seed=seed)
    kept = rotloss.nms(boxes, scores, 0.5, torch.arange(2000) % 4)
    return [*with_gradients(rotloss.giou_loss, pred, target), rotloss.box_iou(pred[:300], target[:300]), kept]


def test_python_threads(set_threads):
    set_threads(2)
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(work, range(12))), list(map(work, range(12))), atol=0, rtol=0)


@pytest.mark.parametrize("name", _threads.entry_points())
def test_each_way_into_torchs_threads(name, set_threads):
    """An older torch has only the later ones."""
    set_threads(1)
    expected = work(0)
    C.cpu.use_threads(name, _threads.entry_points()[name])
    try:
        for count in (2, 3):
            set_threads(count)
            assert_close(work(0), expected, atol=0, rtol=0)
    finally:
        _threads.lend_threads()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_that_ask_for_threads(set_threads):
    set_threads(2)
    pred, target = pairs(3000)

    def compute(_):
        torch.set_num_threads(2)
        return rotloss.jiou_loss(pred, target)

    expected = compute(None)  # starts torch's threads before the fork
    loader = torch.utils.data.DataLoader(
        range(4), num_workers=2, collate_fn=compute, multiprocessing_context="fork", timeout=60
    )
    assert list(loader) == [expected] * 4


def test_the_floating_point_mode_is_restored():
    rotloss.jiou_loss(*pairs(10))
    assert torch.tensor(1e-38).mul(0.01).item() > 0


def test_instruction_sets():
    before = rotloss.backends()
    assert before.cpu == before.instruction_sets[0]
    try:
        rotloss.use_instruction_set(before.instruction_sets[-1])
        assert rotloss.backends().cpu == before.instruction_sets[-1]
    finally:
        rotloss.use_instruction_set(before.cpu)
    with pytest.raises(ValueError, match=f"must be one of {before.cpu}.* got 'mmx'"):
        rotloss.use_instruction_set("mmx")


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("call", ["nms", "nms beside a quick label", "jiou_loss", "box_iou backward"])
def test_a_signal_stops_a_long_call(call, threads, set_threads):
    """Left alone, each call would take minutes."""
    set_threads(threads)
    count = 400_000
    one = torch.ones(count)
    star = torch.stack([one, one, one * count, one, torch.arange(count) * math.pi / count], 1)
    calls = {
        "nms": lambda: rotloss.nms(star, one, 0.9),
        "nms beside a quick label": lambda: rotloss.nms(star, one, 0.9, torch.arange(count) > 5),
        "jiou_loss": lambda: rotloss.jiou_loss(star, star, n=2**20),
        "box_iou backward": lambda: torch.ops.rotloss.gradient(
            "overlap", [0.0], star[:, None], star[None], None, one[0].expand(count, count), 1.0, True, False
        ),
    }

    def handler(*_):
        raise KeyboardInterrupt(f"subnormals work: {sys.float_info.min / 2 > 0}")

    before = signal.signal(signal.SIGINT, handler)
    try:
        with pytest.raises(KeyboardInterrupt, match="True"):
            threading.Timer(0.2, signal.raise_signal, (signal.SIGINT,)).start()
            calls[call]()
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_torch_without_its_private_names():
    """Each name is hidden while rotloss is imported, and then given back to torch, which needs it."""
    code = """
import torch
from torch.autograd import forward_ad
hidden = [(torch._C, name) for name in ("_are_functorch_transforms_active", "_len_torch_dispatch_stack", "_has_storage",
    "_is_torch_function_mode_enabled", "_is_tracing")]
hidden += [(torch._C._functorch, "get_interpreter_stack"), (forward_ad, "_current_level")]
values = [getattr(*place) for place in hidden]
for place in hidden: delattr(*place)
import rotloss
for place, value in zip(hidden, values): setattr(*place, value)
assert len(rotloss._torch.missing) == len(hidden)
pred, target = (torch.rand(2, 9, 5) + 1).unbind()
with torch.profiler.profile() as profile:
    grad = torch.autograd.grad(rotloss.giou_loss(pred.requires_grad_(), target), pred)[0]
    rotloss.box_iou(pred, target).sum().backward(), rotloss.polar_radii(target), rotloss.nms(pred, pred[:, 0], 0.5)
assert {"rotloss::loss", "rotloss::gradient", "rotloss::polar", "rotloss::nms"} <= {e.name for e in profile.events()}
torch.testing.assert_close(grad, torch.autograd.grad(rotloss.reference.giou_loss(pred, target), pred)[0])
with forward_ad.dual_level():
    dual = rotloss.giou_loss(forward_ad.make_dual(pred, grad), target)
    torch.testing.assert_close(forward_ad.unpack_dual(dual).tangent, grad.square().sum())
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_this_torch_has_the_private_names():
    assert _torch.missing == []


def test_a_device_with_no_kernel_runs_the_reference(monkeypatch):
    monkeypatch.setattr("rotloss._ops.routes.has_kernels", lambda device: False)
    boxes = torch.ones(3, 5, device="meta")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        results = rotloss.giou_loss(boxes, boxes), rotloss.box_iou(boxes, boxes), rotloss.polar_radii(boxes, 4)
    assert [x.shape for x in results] == [(), (3, 3), (3, 4)]
    assert not [event for event in profile.events() if event.name.startswith("rotloss::")]


def test_an_unbuilt_checkout_says_so(tmp_path):
    unbuilt = shutil.ignore_patterns("_C.*")
    shutil.copytree(Path(rotloss.__file__).parent, tmp_path / "rotloss", ignore=unbuilt, copy_function=shutil.copy)
    # -S, so that an editable install's import hook does not supply the extension.
    code = f"import sys; sys.path += {sys.path!r}; import rotloss"
    result = subprocess.run([sys.executable, "-S", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "has no compiled extension" in result.stderr


def test_only_a_result_that_is_too_large_is_refused(monkeypatch):
    boxes = torch.ones(10, 5)
    monkeypatch.setattr(_backends, "machine_memory", lambda: 4 * 99)
    assert rotloss.box_iou(boxes, boxes).shape == (10, 10)  # so small that nobody asks
    monkeypatch.setattr(_backends, "_SURELY_FITS", 0)
    assert rotloss.box_iou(boxes[:9], boxes).shape == (9, 10)
    with pytest.raises(torch.OutOfMemoryError):
        rotloss.box_iou(boxes, boxes)


@pytest.mark.parametrize("obstacle", ["", "no NVRTC"])
def test_backends_tells_whether_the_kernels_run_on_a_gpu(monkeypatch, obstacle):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(_backends.GPUS, "obstacle", lambda index: obstacle)
    assert rotloss.backends().cuda is (not obstacle)
