"""The study's data sets, in DOTA's layout.

Each is written twice. ``whole`` holds all training images, and validates on the test images. ``part`` holds the same
training images only, and validates on a share of them: the development images, on which choices are made.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from bwpdet.data.dataset import hold_out, read_split
from bwpdet.data.synthetic import SIDE, generate_scene, write_labels, write_scene
from bwpdet.imagery.read import zoom_image
from bwpdet.types import PADDING, Image, Scene

from benchmarks.loss_study.data import ZOOMS, cut_crops, shrink
from examples.integrations.dota_to_yolo import convert

SQUARE_SCENES = 700
_STRIDE = 32
_TEST_SHARE = 0.2  # with seed 0, this is the split that train.py makes
_DEV_SHARE = 0.15
_FOLDERS = {"dev": "part/val", "test": "whole/val"}


def _generate_squares(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    for index in range(SQUARE_SCENES):
        write_scene(folder, f"{index:04d}", *generate_scene(rng, SIDE, {"square": ((16, 40), (0.9, 1.0))}))
    return folder


def _link(scenes: Sequence[Scene], folder: Path, root: Path) -> None:
    """A link to an image below ``root`` is relative, so that ``root`` can be renamed."""
    (folder / "images").mkdir(parents=True)
    for scene in scenes:
        own = scene.image.is_relative_to(root)
        target = Path("../../..", scene.image.relative_to(root)) if own else scene.image.absolute()
        (folder / "images" / scene.image.name).symlink_to(target)
        write_labels(folder, scene.image.stem, scene.labels)


def _write_crops(scenes: Sequence[Scene], zoom: float, folder: Path) -> None:
    """The loss study's crops around objects, which teach more for their pixels. Ultralytics insists on a ``val``."""
    crops = list(cut_crops(shrink(scenes, zoom), np.random.default_rng(0)))
    for split, examples in {"train": crops, "val": crops[:8]}.items():
        for index, example in enumerate(examples):
            write_scene(folder / "dota" / split, f"{index:04d}", *example)
    convert(folder / "dota", folder / "yolo")


def prepare(name: str, sources: Path, folder: Path) -> None:
    """Write ``whole`` and ``part`` to ``folder``, and ``part`` for Ultralytics to ``yolo`` and ``crops/yolo`` in it."""
    if name == "hrsc":
        whole, test = (read_split(sources / name / split).scenes for split in ("train", "val"))
    else:
        source = _generate_squares(folder / "generated") if name == "squares" else sources / name
        whole, test = hold_out(read_split(source).scenes, _TEST_SHARE, seed=0)
    part, dev = hold_out(whole, _DEV_SHARE, seed=0)
    for place, scenes in {"whole/train": whole, "whole/val": test, "part/train": part, "part/val": dev}.items():
        _link(scenes, folder / place, root=folder)
    convert(folder / "part", folder / "yolo")
    if name in ZOOMS:
        _write_crops(part, ZOOMS[name], folder / "crops")


def zoom_and_pad(image: Image, zoom: float) -> Image:
    """The image scaled as the crops are, and extended to a multiple of the networks' largest stride."""
    image = zoom_image(image, zoom)
    margins = [(0, -side % _STRIDE) for side in image.shape[:2]]
    return np.pad(image, [*margins, (0, 0)], constant_values=PADDING[0])


def read_scenes(folder: Path, split: str) -> list[Scene]:
    """The "dev" or "test" images of a prepared data set."""
    return read_split(folder / _FOLDERS[split]).scenes


def class_names(folder: Path) -> list[str]:
    """The classes of a prepared data set, in the order in which both hosts number them."""
    return sorted({name for scene in read_split(folder / "whole/train").scenes for name in scene.labels.names})
