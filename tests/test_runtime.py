"""Back ends, threads and processes."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import scenes
import torch
from cases import pairs, with_gradients
from torch.testing import assert_close

import rotloss
from rotloss import _native


def work(seed):
    pred, target = pairs(3000, seed=seed)
    boxes, scores = scenes.detections(2000, seed=seed)
    kept = rotloss.nms(boxes, scores, 0.5, torch.arange(2000) % 4)
    return [*with_gradients(rotloss.giou_loss, pred, target), rotloss.box_iou(pred[:300], target[:300]), kept]


def test_python_threads(set_threads):
    set_threads(2)
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(work, range(12))), list(map(work, range(12))), atol=0, rtol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_that_ask_for_threads(set_threads):
    set_threads(2)
    pred, target = pairs(3000)

    def compute(_):
        torch.set_num_threads(2)
        return rotloss.jiou_loss(pred, target)

    expected = compute(None)  # starts OpenMP's threads before the fork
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
        rotloss.use_instruction_set("scalar")
        assert rotloss.backends().cpu == "scalar"
    finally:
        rotloss.use_instruction_set(before.cpu)
    with pytest.raises(ValueError, match=r"must be one of .*scalar.* got 'mmx'"):
        rotloss.use_instruction_set("mmx")


def test_a_build_without_cuda_warns_once_with_the_cure(monkeypatch):
    monkeypatch.setattr(_native._C, "cuda_version", None)
    with pytest.warns(RuntimeWarning, match="ROTLOSS_CUDA=pypi") as caught:
        assert not any(_native.has_kernels(torch.device("cuda", 99)) for _ in range(2))
    assert len(caught) == 1


def test_a_device_with_no_kernel_runs_the_reference(monkeypatch):
    monkeypatch.setattr("rotloss._ops.dispatch.has_kernels", lambda device: False)
    boxes = torch.ones(3, 5, device="meta")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        results = rotloss.giou_loss(boxes, boxes), rotloss.box_iou(boxes, boxes), rotloss.polar_radii(boxes, 4)
    assert [x.shape for x in results] == [(), (3, 3), (3, 4)]
    assert not [event for event in profile.events() if event.name.startswith("rotloss::")]


def test_an_unbuilt_checkout_says_so(tmp_path):
    shutil.copytree(Path(rotloss.__file__).parent, tmp_path / "rotloss", ignore=shutil.ignore_patterns("_C.*"))
    # -S, so that an editable install's import hook does not supply the extension.
    code = f"import sys; sys.path += {sys.path!r}; import rotloss"
    result = subprocess.run([sys.executable, "-S", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "has no compiled extension" in result.stderr
