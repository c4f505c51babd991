"""Set up a run: its folder, its data and its first checkpoint."""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from bwpdet.checkpoint import CHECKPOINT_NAME, Checkpoint
from bwpdet.config import Config
from bwpdet.datasets import Scene, hold_out, read_dataset, read_split
from bwpdet.files import make_empty_folder
from bwpdet.images import read_image
from bwpdet.loss import JointLoss
from bwpdet.model import Detector
from bwpdet.synthetic import write_scenes

_PAPER_TILE = 1024


@dataclass(frozen=True)
class Run:
    """A run's folder, with a checkpoint in it, and its scenes."""

    folder: Path
    train: list[Scene]
    val: list[Scene]

    @property
    def checkpoint(self) -> Path:
        """The state after the last finished epoch."""
        return self.folder / CHECKPOINT_NAME

    @property
    def digest(self) -> str:
        """Changes when the scenes' names or labels do."""
        digest = hashlib.sha256()
        for scene in self.train + self.val:
            digest.update(ascii((scene.name, scene.labels.names)).encode() + scene.labels.corners.tobytes())
        return digest.hexdigest()


def _read_run(config: Config, folder: Path) -> Run:
    root = Path(config.data) if config.data else folder / "scenes"
    train, val = read_dataset(root)
    if config.val_data:
        val = read_split(Path(config.val_data))
    print(f"{root}: {train.describe()}")
    if val is None:
        run = Run(folder, *hold_out(train.scenes, config.val_fraction, config.split_seed))
        print(f"validation: {len(run.val)} of those images, held out at random")
    else:
        run = Run(folder, train.scenes, val.scenes)
        print(f"validation: {val.describe()}")
    if all(scene.labels.zero_area.all() for scene in run.train):
        raise ValueError(f"the training images of {root} hold no objects")
    if len({scene.name for scene in run.val}) != len(run.val) or not run.val:
        raise ValueError(f"the validation images of {root} must be at least one, each with a name of its own")
    return run


def _default_tile(scenes: Sequence[Scene]) -> int:
    """The paper's tile, unless every image is smaller: those would be shrunk to make room for padding."""
    longest = 0
    for scene in scenes:
        longest = max(longest, *read_image(scene.image).shape[:2])
        if longest >= _PAPER_TILE:
            return _PAPER_TILE
    return longest


def _all_horizontal(scenes: Sequence[Scene]) -> bool:
    corners = np.concatenate([scene.labels.corners for scene in scenes])
    return bool((np.abs(corners - np.roll(corners, 1, axis=1)).min(axis=2) < 1e-3).all())


def start_run(config: Config, folder: Path | None) -> Run:
    """Begin a run in `folder`, by default the first free `runs/train-N`, and settle the options left to the data."""
    JointLoss(config)  # bad options fail before anything is read or written
    folder = folder or next(path for n in itertools.count(1) if not (path := Path("runs", f"train-{n}")).exists())
    make_empty_folder(folder)
    if config.data is None:
        write_scenes(folder / "scenes", config.scenes, config.split_seed)
    run = _read_run(config, folder)
    config = replace(
        config,
        data=config.data and str(Path(config.data).absolute()),
        val_data=config.val_data and str(Path(config.val_data).absolute()),
        tile=config.tile or _default_tile(run.train),
        angle=config.angle if config.angle != "auto" else "none" if _all_horizontal(run.train) else "vector",
    )
    classes = sorted({name for scene in run.train + run.val for name in scene.labels.names})
    print(f"classes: {', '.join(classes)}; tile: {config.tile}; angle: {config.angle}")
    torch.manual_seed(config.seed)
    model = Detector(config, len(classes), download=config.pretrained)
    Checkpoint(config, classes, model.state_dict(), run.digest).save(run.checkpoint)
    (folder / "val.txt").write_text("".join(f"{scene.name}\n" for scene in run.val), encoding="utf-8")
    return run


def resume_run(path: Path) -> Run:
    """Take up the run whose folder or `last.pt` is `path`."""
    folder = path.parent if path.name == CHECKPOINT_NAME else path
    if not (folder / CHECKPOINT_NAME).is_file():
        raise ValueError(f"--resume takes a run's folder, and {folder} holds no {CHECKPOINT_NAME}")
    checkpoint = Checkpoint.load(folder / CHECKPOINT_NAME)
    run = _read_run(checkpoint.config, folder)
    if run.digest != checkpoint.data_digest:
        raise ValueError(f"the labels or the list of images have changed since {folder} was started")
    print(f"resuming after epoch {len(checkpoint.history)} of {checkpoint.config.epochs}")
    return run
