"""BWP-Det as a host."""

from pathlib import Path

import torch
from bwpdet.config import make_config
from bwpdet.predict.predictor import Predictor
from bwpdet.train.checkpoint import CHECKPOINT_NAME, Checkpoint
from bwpdet.train.distributed import Team
from bwpdet.train.loop import fit
from bwpdet.train.run import resume_run, start_run

from benchmarks.detector_study.models import Method, Model
from benchmarks.loss_study.score import Detect


def train(model: Model, data: Path, folder: Path, device: torch.device, workers: int) -> None:
    """As `bwpdet train` does. The last epoch is the one that counts, so no other is validated."""
    source = data / ("whole" if model.trains_on_dev else "part")
    config = make_config({**model.settings, "data": str(source), "val_every": model.settings["epochs"]})
    with resume_run(folder) if (folder / CHECKPOINT_NAME).exists() else start_run(config, folder) as run:
        fit(run, Team(device), workers)


def load(model: Model, folder: Path, method: Method, device: torch.device) -> Detect:
    """The trained detector, with `bwpdet predict`'s tiles and thresholds."""
    checkpoint = Checkpoint.load(folder / CHECKPOINT_NAME)
    network = checkpoint.network().to(device)
    return Predictor(network, checkpoint.config, device, merge=method.merge, views=method.views)
