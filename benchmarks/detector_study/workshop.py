"""Trains a model and runs it over its images. Each finished step is kept in the work folder, and is not repeated."""

from dataclasses import dataclass
from pathlib import Path

import torch
from bwpdet.files import write_atomically
from bwpdet.imagery.read import read_image
from bwpdet.train.checkpoint import CHECKPOINT_NAME
from bwpdet.types import Objects
from filelock import FileLock

from benchmarks.detector_study import bwp, yolo
from benchmarks.detector_study.data import prepare, read_scenes
from benchmarks.detector_study.models import Method, Model
from benchmarks.detector_study.sharpening import sharpened
from benchmarks.loss_study.execute import building

_HOSTS = {"bwp": bwp, "yolo": yolo}


@dataclass(frozen=True)
class Workshop:
    """Where the data sets come from, where the steps are kept, and what computes them."""

    sources: Path
    work: Path
    device: torch.device
    workers: int = 0

    def data(self, name: str) -> Path:
        """The folder of a prepared data set."""
        folder = self.work / "data" / name
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                with building(folder) as draft:
                    prepare(name, self.sources, draft)
        return folder

    def trained(self, model: Model) -> Path:
        """The folder of a finished training."""
        folder = self.work / "runs" / model.name
        if not folder.exists():
            data = self.data(model.data)
            with building(folder, resumes_from=CHECKPOINT_NAME) as draft:
                _HOSTS[model.host].train(model, data, draft, self.device, self.workers)
        return folder

    def detections(self, model: Model, split: str, method: Method) -> list[Objects]:
        """What the model finds in each image of a split."""
        folder = self.trained(model)
        path = folder / f"{split}-{method.name}.pt"
        if not path.exists():
            detect = _HOSTS[model.host].load(model, folder, method, self.device)
            with sharpened(method.power):
                found = [tuple(detect(read_image(scene.image))) for scene in read_scenes(self.data(model.data), split)]
            with write_atomically(path) as file:
                torch.save(found, file)
        return [Objects(*columns) for columns in torch.load(path, weights_only=True)]
