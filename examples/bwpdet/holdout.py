"""Which scenes are trained on, and which validate."""

import filecmp
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bwpdet.config import Config
from bwpdet.datasets import Dataset, Scene
from bwpdet.errors import some


def hold_out(scenes: Sequence[Scene], fraction: float, seed: int) -> tuple[list[Scene], list[Scene]]:
    """Split at random into training and validation scenes, with at least one of each."""
    if len(scenes) < 2:
        raise ValueError("one image cannot be split into training and validation images; add more or pass --val-data")
    count = min(max(round(fraction * len(scenes)), 1), len(scenes) - 1)
    held = set(np.random.default_rng(seed).permutation(len(scenes))[:count].tolist())
    return [s for i, s in enumerate(scenes) if i not in held], [s for i, s in enumerate(scenes) if i in held]


def without(train: Sequence[Scene], val: Sequence[Scene]) -> list[Scene]:
    """The training scenes that are neither a validation image, a link to one, nor a copy under the same file name."""
    targets, copies = {scene.image.resolve() for scene in val}, defaultdict(list)
    for scene in val:
        copies[scene.image.name].append(scene.image)

    def validates(image: Path) -> bool:
        return image.resolve() in targets or any(filecmp.cmp(image, other, False) for other in copies[image.name])

    return [scene for scene in train if not validates(scene.image)]


def choose_scenes(config: Config, data: Path) -> tuple[list[Scene], list[Scene], str | None]:
    """The training scenes, the validation scenes and the DOTA version that was read. All of it is reported."""
    dataset = Dataset(data, config.dota_version)
    train = dataset.train()
    print(f"training: {train.describe()}")
    if config.val_data or train.dota_version != config.dota_version:
        dataset = Dataset(Path(config.val_data or data), train.dota_version or config.dota_version)
    val = dataset.held_out() if config.val_data else dataset.val()
    rest = without(train.scenes, val.scenes) if val else []
    if val and rest:
        print(f"validation: {val.describe()}")
        kept = {scene.image for scene in rest}
        if shared := [scene.name for scene in train.scenes if scene.image not in kept]:
            print(f"{len(shared)} training images are validation images too, and are not trained on: {some(shared)}")
        return rest, val.scenes, train.dota_version
    rest, held = hold_out(train.scenes, config.val_fraction, config.split_seed)
    reason = ", since the validation split holds them all" if val else ""
    print(f"validation: {len(held)} of those images, held out at random{reason}")
    return rest, held, train.dota_version
