"""Carries out the runs that have no score yet."""

from pathlib import Path

import timm
import torch
from bwpdet.data.dataset import read_split
from filelock import FileLock

from benchmarks.gwd_study import results
from benchmarks.gwd_study.data import prepare
from benchmarks.gwd_study.score import score
from benchmarks.gwd_study.training import configure, train_and_detect


def execute(hrsc: Path, work: Path, scores: Path) -> None:
    """A second process with the same ``work`` folder waits for the first."""
    torch.set_num_threads(1)
    data, backbone = work / "data", work / "data" / "resnet18.pth"
    with FileLock(work / "lock"):
        if not backbone.exists():  # it comes last, so it marks the data as whole
            prepare(read_split(hrsc / "train").scenes, read_split(hrsc / "val").scenes, data)
            # torchvision's weights, which the config names, from timm's copy on Hugging Face.
            weights = timm.create_model("resnet18.tv_in1k", pretrained=True).state_dict()
            torch.save(weights, draft := backbone.with_suffix(".draft"))
            draft.rename(backbone)
        for run in results.RUNS:
            if run not in results.read(scores):
                config = configure(run.loss, run.seed, data, backbone, work / f"{run.loss}-{run.seed}")
                results.append(scores, run, score(train_and_detect(config), data / "test"))
