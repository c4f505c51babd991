"""Which scenes are trained on, and which validate. An image is known by its content, so no copy is in both."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from bwpdet.config import Config
from bwpdet.data.dataset import Dataset
from bwpdet.errors import some
from bwpdet.imagery.read import visit_images
from bwpdet.types import Scene


def hold_out(scenes: Sequence[Scene], fraction: float, seed: int) -> tuple[list[Scene], list[Scene]]:
    """Split at random into training and validation scenes, with at least one of each."""
    if len(scenes) < 2:
        raise ValueError("one image cannot be split into training and validation images; add more or pass --val-data")
    count = min(max(round(fraction * len(scenes)), 1), len(scenes) - 1)
    held = set(np.random.default_rng(seed).permutation(len(scenes))[:count].tolist())
    return [s for i, s in enumerate(scenes) if i not in held], [s for i, s in enumerate(scenes) if i in held]


def take_digests(scenes: Sequence[Scene]) -> None:
    """Fill in each `Scene.digest`, on several threads."""
    visit_images("identifying", scenes, lambda scene: scene.digest)


def without(train: Sequence[Scene], val: Sequence[Scene]) -> list[Scene]:
    """The training scenes whose image is no validation image."""
    take_digests([*train, *val])
    held = {scene.digest for scene in val}
    return [scene for scene in train if scene.digest not in held]


def choose_scenes(config: Config, data: Path) -> tuple[list[Scene], list[Scene], str | None]:
    """The training scenes, the validation scenes and the DOTA version that was read. All of it is reported."""
    dataset = Dataset(data, config.dota_version)
    train = dataset.train()
    print(f"training: {train.describe()}")
    if config.val_data or train.dota_version != config.dota_version:
        dataset = Dataset(Path(config.val_data or data), train.dota_version or config.dota_version)
    val = dataset.held_out() if config.val_data else dataset.val()
    if val and (rest := without(train.scenes, val.scenes)):
        held = val.scenes
        print(f"validation: {val.describe()}")
    else:
        take_digests(train.scenes)
        different = list({scene.digest: scene for scene in train.scenes}.values())
        held = hold_out(different, config.val_fraction, config.split_seed)[1]
        rest = without(train.scenes, held)
        reason = ", since the validation split holds them all" if val else ""
        print(f"validation: {len(held)} of those images, held out at random{reason}")
    used = set(map(id, rest + held))
    if copies := [scene.name for scene in train.scenes if id(scene) not in used]:
        print(f"{len(copies)} training images are validation images too, and are not trained on: {some(copies)}")
    return rest, held, train.dota_version


def labels_digest(scenes: Sequence[Scene]) -> str:
    """Changes when the scenes' names or labels do. Checkpoints store it."""
    total = hashlib.sha256()
    for scene in scenes:
        total.update(ascii((scene.name, scene.labels.names)).encode() + scene.labels.corners.tobytes())
    return total.hexdigest()
