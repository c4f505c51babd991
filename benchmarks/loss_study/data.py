"""The study's data sets, shrunk once and written in DOTA's layout.

``train`` holds crops. ``dev``, on which losses are chosen, and ``test``, on which they are reported, hold whole scenes.
No scene is in two of them. ``val`` is a few training crops, since both hosts insist on validating.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from bwpdet.data.dataset import hold_out, read_split
from bwpdet.data.synthetic import generate_scene, write_scene
from bwpdet.imagery.read import pad_image, read_image, zoom_image
from bwpdet.types import PADDING, Image, Labels, Scene

from examples.integrations.dota_to_yolo import convert

SIDE = 128
CROPS = 1024
ZOOMS = {"hrsc": 0.2, "nwpu": 0.4}  # the longest objects then fit in a crop

Example = tuple[Image, Labels]


def shrink(scenes: Sequence[Scene], zoom: float) -> list[Example]:
    """Each scene and its labels, scaled by ``zoom``."""
    return [
        (zoom_image(read_image(scene.image), zoom), replace(scene.labels, corners=scene.labels.corners * zoom))
        for scene in scenes
    ]


def cut_crops(scenes: Sequence[Example], rng: np.random.Generator) -> Iterator[Example]:
    """Each lies around one object, and labels the objects that are centred in it."""
    scenes = [(pad_image(image, SIDE), labels) for image, labels in scenes if len(labels)]
    for index in range(CROPS):
        image, labels = scenes[index % len(scenes)]
        centres = labels.corners.mean(axis=1)
        corner = rng.choice(centres) + rng.uniform(-16, 16, 2) - SIDE / 2
        x, y = corner.clip(0, np.subtract(image.shape[1::-1], SIDE)).astype(int)
        inside = ((centres >= (x, y)) & (centres < (x + SIDE, y + SIDE))).all(axis=1)
        kept = replace(labels, corners=labels.corners - (x, y))[inside]
        yield image[y : y + SIDE, x : x + SIDE], kept


def _views(scenes: Iterable[Example]) -> Iterator[Example]:
    """Each scene as it is and transposed, which steadies the score, padded to the networks' largest stride."""
    for image, labels in scenes:
        padded = np.pad(image, [(0, -extent % 32) for extent in image.shape[:2]] + [(0, 0)], constant_values=PADDING[0])
        yield padded, labels
        yield padded.transpose(1, 0, 2), replace(labels, corners=labels.corners[..., ::-1])


def _splits(name: str, sources: Path) -> tuple[list[Example], list[Example], list[Example]]:
    rng = np.random.default_rng(0)
    if name == "squares":
        scenes = [generate_scene(rng, SIDE, {"square": ((16, 40), (0.9, 1.0))}) for _ in range(CROPS + 192)]
        return scenes[:CROPS], scenes[CROPS : CROPS + 64], scenes[CROPS + 64 :]
    if name == "hrsc":
        rest, test = (read_split(sources / name / part).scenes for part in ("train", "val"))
    else:
        rest, test = hold_out(read_split(sources / name).scenes, 0.25, seed=0)
    train, dev, held = (shrink(scenes, ZOOMS[name]) for scenes in (*hold_out(rest, 0.2, seed=0), test))
    return list(cut_crops(train, rng)), dev, held


def prepare(name: str, sources: Path, folder: Path) -> None:
    """Write the four splits to ``folder/dota``, and the first two for Ultralytics to ``folder/yolo``."""
    train, dev, test = _splits(name, sources)
    for split, examples in {"train": train, "val": train[:8], "dev": _views(dev), "test": _views(test)}.items():
        for index, example in enumerate(examples):
            write_scene(folder / "dota" / split, f"{index:04d}", *example)
    convert(folder / "dota", folder / "yolo")
