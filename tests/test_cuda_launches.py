"""The CUDA launchers across their blocks, chunks and rounds, and what happens when the kernels do not load."""

import contextlib
import warnings

import pytest
import scenes
import torch
from cases import pairs, with_gradients
from torch.testing import assert_close

import rotloss
from rotloss import _backends, _native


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


@pytest.fixture
def first_call(monkeypatch):
    """Asks whether the kernels run on a GPU that is not there."""
    monkeypatch.setattr(_backends, "_ready", {})
    monkeypatch.setattr(torch.cuda, "device", lambda index: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: (8, 7))
    return lambda: _backends.has_kernels(torch.device("cuda", 9))


def test_a_build_without_cuda_warns_once_with_the_reason(first_call, monkeypatch):
    monkeypatch.setattr(_backends.C, "cuda", None)
    monkeypatch.setattr(_backends.C, "cuda_note", "no nvcc was found")
    with pytest.warns(RuntimeWarning, match="because no nvcc was found.*ROTLOSS_CUDA=pypi") as caught:
        assert not first_call() and not first_call()
    assert len(caught) == 1


@pytest.mark.cuda_on_cpu
@pytest.mark.parametrize(
    ("error", "cure"),
    [
        ("no kernel image", r"\(no kernel image\).*TORCH_CUDA_ARCH_LIST=8.7"),
        ("insufficient driver", "Update the driver"),
    ],
)
def test_kernels_that_cannot_load_warn_with_the_cure(simulator, first_call, monkeypatch, error, cure):
    monkeypatch.setattr(_backends.C, "cuda", _backends.BY_IS_CPU[True].kernels)
    simulator.load_error = error
    with pytest.warns(RuntimeWarning, match=cure):
        assert not first_call()


@pytest.mark.cuda_on_cpu
def test_a_passing_error_is_raised_and_not_remembered(simulator, first_call, monkeypatch):
    monkeypatch.setattr(_backends.C, "cuda", _backends.BY_IS_CPU[True].kernels)
    simulator.load_error = "out of memory"
    with pytest.raises(RuntimeError, match="out of memory"):
        first_call()
    simulator.load_error = ""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert first_call()
