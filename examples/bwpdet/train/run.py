"""A run: its scenes, its checkpoint, and its folder, which one process at a time may write.

A checkpoint may be resumed anywhere. So what a run removes is named after this program, and a file with a common name
is replaced only once it is known to be the run's.
"""

import itertools
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from bwpdet.config import Config
from bwpdet.data.dataset import Dataset, choose_scenes, labels_digest
from bwpdet.data.split import NoLabels
from bwpdet.data.synthetic import write_scenes
from bwpdet.files import LOCK, PARTIAL, absolute, locked, some, write_lines
from bwpdet.imagery.raster import Raster
from bwpdet.imagery.read import strips, usual_stretch, visit_images
from bwpdet.imagery.stretch import Rendering
from bwpdet.model.loss import JointLoss
from bwpdet.model.network import Network
from bwpdet.train.checkpoint import CHECKPOINT_NAME, Checkpoint
from bwpdet.train.migration import migrate_format_1
from bwpdet.types import Scene

SCENES, CACHE, VAL_LIST, METRICS, CURVES = "scenes", "bwpdet-cache", "val.txt", "metrics.jsonl", "curves.png"
_MARK = ".bwpdet-run"  # says that a run made the folder that it lies in
_BEFORE_AN_EPOCH = {_MARK, SCENES, CACHE, CHECKPOINT_NAME, CHECKPOINT_NAME + PARTIAL, VAL_LIST, VAL_LIST + PARTIAL}
_PAPER_TILE = 1024


@dataclass(frozen=True)
class Run:
    """A run's folder, its state after the last finished epoch, and its scenes."""

    folder: Path
    checkpoint: Checkpoint
    train: list[Scene]
    val: list[Scene]


def _dataset(config: Config, folder: Path) -> Dataset:
    return Dataset(Path(config.data) if config.data else folder / SCENES, config.dota_version)


def _key(scene: Scene, root: Path) -> str:
    return Path(os.path.relpath(scene.image, root)).as_posix()


def _pinned(folder: Path, checkpoint: Checkpoint, train: list[Scene], val: list[Scene]) -> Run:
    """Note the images of each split in the checkpoint, so that nothing done to the dataset can mix them."""
    root = _dataset(checkpoint.config, folder).root
    checkpoint.train_images = {_key(scene, root): scene.name for scene in train}
    checkpoint.val_images = {_key(scene, root): scene.name for scene in val}
    checkpoint.image_digests = {_key(scene, root): scene.digest for scene in train}
    checkpoint.data_digest = labels_digest(train)
    return Run(folder, checkpoint, train, val)


def _warn_if_seen(val: Sequence[Scene], trained: Checkpoint) -> None:
    digests = set(trained.image_digests.values())
    if seen := [scene.name for scene in val if scene.digest in digests]:
        print(f"these weights were trained on {len(seen)} validation images, which will score too high: {some(seen)}")


def _first_checkpoint(config: Config, data: Path) -> tuple[Checkpoint, list[Scene], list[Scene]]:
    """Read and check the data, and settle the options that are left to it."""
    train, val, dota_version = choose_scenes(config, data)
    if all(scene.labels.zero_area.all() for scene in train):
        raise ValueError(f"the training images of {data} hold no objects")
    base = Checkpoint.load(Path(config.weights)) if config.weights else None
    rendering = replace(base.rendering if base else Rendering(), bands=config.bands, stretch=config.stretch)
    visit_images("checking", val, lambda scene: sum(map(len, strips(Raster(scene.image, rendering)))))  # for damage
    images = [scene.image for scene in train]
    longest = max(visit_images("measuring", images, lambda path: max(Raster(path).shape[:2])))
    corners = np.concatenate([scene.labels.corners for scene in train])
    horizontal = (np.abs(corners - np.roll(corners, 1, axis=1)).min(axis=2) < 1e-3).all()
    config = replace(
        config,
        data=config.data and str(absolute(config.data)),
        val_data=config.val_data and str(absolute(config.val_data)),
        dota_version=dota_version,
        tile=config.tile or min(longest, _PAPER_TILE),  # smaller images would be shrunk to make room for padding
        angle=config.angle if config.angle != "auto" else "none" if horizontal else "vector",
    )
    classes = sorted({name for scene in train + val for name in scene.labels.names})
    print(f"classes: {', '.join(classes)}; tile: {config.tile}; angle: {config.angle}")
    torch.manual_seed(config.seed)
    weights = Network(config, len(classes), download=config.pretrained and not base).state_dict()
    checkpoint = Checkpoint(config, classes, weights, usual_stretch=usual_stretch(images, rendering))
    if base:
        checkpoint.inherit(base)
        _warn_if_seen(val, base)
    return checkpoint, train, val


@contextmanager
def start_run(config: Config, folder: Path | None) -> Iterator[Run]:
    """Begin a run in `folder`, by default the first free `runs/train-N`, and hold the folder."""
    JointLoss(config)  # bad options and bad data fail before anything is written
    Rendering(config.bands, config.stretch)
    if folder:
        _check_free(folder)
    prepared = _first_checkpoint(config, Path(config.data)) if config.data else None
    (own := folder or _next_folder()).mkdir(parents=True, exist_ok=True)
    with _held(own):
        _check_free(own)  # again, now that no other run can write it
        (own / _MARK).touch()
        (own / CHECKPOINT_NAME).unlink(missing_ok=True)
        if prepared is None:
            shutil.rmtree(own / SCENES, ignore_errors=True)
            (own / SCENES).mkdir()
            (own / SCENES / _MARK).touch()
            write_scenes(own / SCENES, config.scenes, config.split_seed)
        run = _pinned(own, *(prepared or _first_checkpoint(config, own / SCENES)))
        write_lines(own / VAL_LIST, (scene.name for scene in run.val))
        run.checkpoint.save(own / CHECKPOINT_NAME)
        yield run


def _restore(folder: Path) -> Run:
    """Find the scenes that the checkpoint lists, and make sure that those it trains on are as they were."""
    checkpoint = Checkpoint.load(folder)
    _adopt(folder, checkpoint.history)
    config, dataset = checkpoint.config, _dataset(checkpoint.config, folder)
    splits = dataset.remaining(val=not config.val_data)
    if config.val_data and Path(config.val_data).exists():
        with suppress(NoLabels):
            splits["val"] = Dataset(Path(config.val_data), config.dota_version).held_out()
    if not checkpoint.train_images:
        checkpoint = _pinned(folder, *migrate_format_1(checkpoint, folder / VAL_LIST, splits)).checkpoint
    root = dataset.root
    there = {_key(scene, root): scene for split in splits.values() for scene in split.scenes}
    train, val = (
        [replace(there[key], name=name) for key, name in images.items() if key in there]
        for images in (checkpoint.train_images, checkpoint.val_images)
    )
    if labels_digest(train) != checkpoint.data_digest:
        gone = some(key for key in checkpoint.train_images if key not in there)
        what = f"images are missing ({gone})" if gone else "labels have changed"
        raise ValueError(f"training {what} since {folder} was started")
    digests = {_key(scene, root): scene.digest for scene in train}
    if changed := [key for key, digest in checkpoint.image_digests.items() if digests[key] != digest]:
        raise ValueError(f"training images have changed since {folder} was started: {some(changed)}")
    checkpoint.image_digests = digests
    _warn_if_seen(val, checkpoint)
    if lost := [key for key in checkpoint.val_images if key not in there]:
        print(f"{len(lost)} validation images are gone, and are left out: {some(lost)}")
    if new := [key for key in there if key not in checkpoint.train_images and key not in checkpoint.val_images]:
        print(f"{len(new)} images were not part of the run, and are left out: {some(new)}")
    print(f"resuming after epoch {len(checkpoint.history)} of {config.epochs}, with {len(train)} training images")
    return Run(folder, checkpoint, train, val)


@contextmanager
def resume_run(path: Path) -> Iterator[Run]:
    """Take up the run whose folder or `last.pt` is `path`, and hold the folder."""
    folder = path.parent if path.name == CHECKPOINT_NAME else path
    if not (folder / CHECKPOINT_NAME).is_file():
        raise ValueError(f"{folder} holds no {CHECKPOINT_NAME} to --resume; give the run's first command again")
    with _held(folder):
        yield _restore(folder)


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()} - {LOCK} if folder.exists() else set()


def _check_free(folder: Path) -> None:
    """Refuse a folder unless it is new, empty, or holds only what a run leaves before it has finished an epoch."""
    names, scenes = _names(folder), _names(folder / SCENES)
    all_ours = _MARK in names and names <= _BEFORE_AN_EPOCH and (not scenes or _MARK in scenes)
    if names and (not all_ours or (CHECKPOINT_NAME in names and Checkpoint.load(folder).history)):
        advice = "--resume it, or choose" if CHECKPOINT_NAME in names else "choose"
        raise ValueError(f"{folder} is not empty and will not be overwritten; {advice} another --out")


def _adopt(folder: Path, history: Sequence[Mapping[str, Any]]) -> None:
    """Take the folder of a checkpoint with this history, unless going on would overwrite a file of someone else's."""
    names, own = _names(folder), set()
    if METRICS in names and history:
        first = json.dumps(history[0]).encode()  # which holds the epoch's times, so that no other run has the same
        with (folder / METRICS).open("rb") as file:
            if file.readline(len(first) + 2).rstrip() == first:
                own = {METRICS, CURVES} if names & {_MARK, VAL_LIST} else {METRICS}
    if others := sorted(names & {METRICS, CURVES} - own):
        raise ValueError(
            f"this run did not write {' and '.join(others)} in {folder.absolute()}, and will not overwrite that; "
            f"move {CHECKPOINT_NAME} to a folder of its own, and --resume it there"
        )
    (folder / _MARK).touch()


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """Lock the folder while a run lasts, and remove the run's cache afterwards."""
    with locked(folder):
        try:
            yield
        finally:
            shutil.rmtree(folder / CACHE, ignore_errors=True)


def _next_folder() -> Path:
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (folder := Path("runs", f"train-{number}")).mkdir(parents=True)
            break
    return folder
