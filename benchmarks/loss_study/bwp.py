"""BWP-Det as a host."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from bwpdet.config import Config
from bwpdet.model.coding import decode_peaks
from bwpdet.predict.predictor import NMS_THRESHOLD
from bwpdet.train.checkpoint import CHECKPOINT_NAME, Checkpoint
from bwpdet.train.distributed import Team, half_precision
from bwpdet.train.loop import fit
from bwpdet.train.run import start_run
from bwpdet.types import Image, Objects

import rotloss
from benchmarks.loss_study.data import SIDE
from benchmarks.loss_study.runs import LOSSES, Arm, Run, matched_gain
from benchmarks.loss_study.score import LOWEST_SCORE, Detect


def _box_loss(arm: Arm) -> dict[str, Any]:
    if arm.loss == "default":
        return {}
    name, options = LOSSES[arm.loss]
    gain = matched_gain(arm.loss, like="jiou-concentric")  # the paper's loss, at its weight of 5
    return {"box_loss": name, "box_loss_options": options, "box_loss_weight": 5 * gain * arm.gain}


def train(run: Run, data: Path, base: Path, folder: Path) -> None:
    """Train the base from ImageNet's weights, or fine-tune it."""
    config = Config(
        data=str(data / "dota"),
        backbone="resnet18",
        freeze_stem=True,
        size=SIDE,
        scales=[1.0],
        epochs=run.epochs,
        val_every=run.epochs,
        batch_size=8,
        seed=run.seed,
        lr=run.rate,
        weights=str(base) if run.fine_tunes else None,
    )
    with start_run(replace(config, **_box_loss(run.arm)), folder) as started:
        fit(started, Team(torch.device("cpu")))


def load(run: Run, folder: Path) -> tuple[Detect, list[str]]:
    """The trained detector, which sees each scene whole, and its classes."""
    checkpoint = Checkpoint.load(folder / CHECKPOINT_NAME)
    model = checkpoint.network()

    @torch.no_grad()
    def detect(image: Image) -> Objects:
        with torch.autocast("cpu", torch.bfloat16, enabled=half_precision(torch.device("cpu")) is not None):
            logits, codes = model(torch.from_numpy(image)[None])
        _, boxes, scores, classes = decode_peaks(logits, codes, LOWEST_SCORE)
        keep = rotloss.nms(boxes, scores, NMS_THRESHOLD, classes)
        return Objects(boxes[keep], scores[keep], classes[keep])

    return detect, checkpoint.classes
