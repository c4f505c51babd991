"""HRSC2016, shrunk once and written in DOTA's layout: crops to train on, and whole scenes to score."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from bwpdet.data.synthetic import write_scene
from bwpdet.imagery.read import read_image, zoom_image
from bwpdet.types import PADDING, Image, Labels, Scene

LONG_SIDE = 256  # half of the paper's, as the config's loss assumes
CROP_SIDE = 128
CROP_COUNT = 7168
VIEWS = 2  # of each test scene

Example = tuple[Image, Labels]


def _shrunk(scene: Scene) -> Example:
    image = read_image(scene.image)
    zoom = LONG_SIDE / max(image.shape[:2])
    return zoom_image(image, zoom), replace(scene.labels, corners=scene.labels.corners * zoom)


def _crop(image: Image, labels: Labels, ship: int, rng: np.random.Generator) -> Example:
    """A square around one ship, with the labels that are centred in it. Half are turned, as in MMRotate's config."""
    centre = labels.corners[ship].mean(axis=0)
    degrees = rng.uniform(-180, 180) if rng.random() < 0.5 else 0
    turn = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
    shift = (CROP_SIDE * rng.uniform(0.3, 0.7, 2) - turn @ centre).round()
    # OpenCV counts from the middle of the first pixel, and labels from its outer corner.
    pixel_shift = shift + turn @ (0.5, 0.5) - 0.5
    crop = cv2.warpAffine(image, np.column_stack([turn, pixel_shift]), (CROP_SIDE, CROP_SIDE), borderValue=PADDING)
    moved = replace(labels, corners=labels.corners @ turn.T + shift)
    centres = moved.corners.mean(axis=1)
    return crop.astype(np.uint8), moved[((centres >= 0) & (centres < CROP_SIDE)).all(axis=1)]


def _crops(scenes: Sequence[Scene], count: int) -> Iterator[Example]:
    rng = np.random.default_rng(0)
    ships = [(image, labels, ship) for image, labels in map(_shrunk, scenes) for ship in range(len(labels))]
    return (_crop(*ships[index % len(ships)], rng) for index in range(count))


def _views(scenes: Iterable[Scene]) -> Iterator[Example]:
    """Each scene as it is and then transposed, which steadies the score."""
    for image, labels in map(_shrunk, scenes):
        yield image, labels
        yield image.transpose(1, 0, 2), replace(labels, corners=labels.corners[..., ::-1])


def prepare(train: Sequence[Scene], test: Sequence[Scene], folder: Path, crop_count: int = CROP_COUNT) -> None:
    """Write ``folder/train`` and ``folder/test``. The files' names are their numbers."""
    for split, examples in {"train": _crops(train, crop_count), "test": _views(test)}.items():
        for index, example in enumerate(examples):
            write_scene(folder / split, f"{index:05d}", *example)
