"""What a format 1 checkpoint leaves unsaid about its run: which images train, and how deep ones are shown."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bwpdet.data.dataset import hold_out, labels_digest, without
from bwpdet.data.split import Split, match_images
from bwpdet.files import read_list
from bwpdet.imagery.raster import Raster
from bwpdet.train.checkpoint import Checkpoint
from bwpdet.types import Scene


def _divide(listed: Sequence[str], splits: Mapping[str, Split]) -> tuple[list[Scene], list[Scene]]:
    """The listed images were the validation split, or were held out of the training split, or of all splits pooled."""
    found = {}
    for part, split in splits.items():
        scenes = {scene.name: scene for scene in split.scenes}
        found[part] = {name: scenes[own] for name, own in match_images(listed, split.images).items()}
    val = found.get("val", {}) | found.get("test", {}) | found.get("train", {})
    if "train" in splits and len(found.get("val", ())) == len(val):
        val, pool = found.get("val", {}), splits["train"].scenes
    elif "train" in splits and len(found["train"]) == len(val):
        pool = splits["train"].scenes
    else:
        pool = [scene for split in splits.values() for scene in split.scenes]
    held = [val[name] for name in listed if name in val]
    return without(pool, held) or pool, held  # a run that has validated on its training images can only go on so


def migrate_format_1(
    checkpoint: Checkpoint, val_list: Path, splits: Mapping[str, Split]
) -> tuple[Checkpoint, list[Scene], list[Scene]]:
    """The checkpoint, the training scenes and the validation scenes. Only `val.txt` says which images validate."""
    config, first = checkpoint.config, next(iter(splits.values())).scenes
    if val_list.is_file():
        listed = read_list(val_list)
    else:
        held = splits["val"].scenes if "val" in splits else hold_out(first, config.val_fraction, config.split_seed)[1]
        listed = [scene.name for scene in held]
    train, val = _divide(listed, splits)
    if labels_digest(train + val) != checkpoint.data_digest:
        # It covers both splits, the images' names and repeated labels, so it says little once any of those differs.
        same_form = (
            [scene.name for scene in val] == listed
            and len({len(scene.image.parts) for scene in train + val}) == 1
            and len(train) + len(val) == sum(len(split.scenes) for split in splits.values())
            and not any(split.repeats for split in splits.values())
        )
        if same_form or {name for scene in train for name in scene.labels.names} - set(checkpoint.classes):
            raise ValueError(f"the labels or the list of images have changed since {val_list.parent} was started")
        print(f"{len(val)} of the {len(listed)} validation images were found; changed labels would not be noticed")
    if any(Raster(scene.image).deep for scene in train):
        config = replace(config, stretch=[0, 2**16])  # it has learned their high byte
    return replace(checkpoint, config=config), train, val
