"""Generated scenes, for trying the detector without a download."""

from pathlib import Path

import cv2
import numpy as np
import torch
from bwpdet.imagery.read import write_image
from bwpdet.types import Image, Labels, Row

import rotloss

SIDE = 128
Shapes = dict[str, tuple[tuple[float, float], tuple[float, float]]]  # ranges of length and of width / length
_SHAPES: Shapes = {"boat": ((32, 56), (0.2, 0.35)), "roof": ((18, 32), (0.55, 1.0))}
_SUBPIXEL_BITS = 4


def _fill(image: Image, corners: torch.Tensor, colour: list[float]) -> None:
    points = ((corners - 0.5) * 2**_SUBPIXEL_BITS).round().int().numpy()
    cv2.fillConvexPoly(image, points, colour, cv2.LINE_8, _SUBPIXEL_BITS)


def generate_scene(rng: np.random.Generator, side: int = SIDE, shapes: Shapes = _SHAPES) -> tuple[Image, Labels]:
    """Long boats with a dark cabin and squat plain roofs, none overlapping, on mottled ground."""
    ground = cv2.resize(rng.uniform(20, 110, (side // 16, side // 16, 3)), (side, side), interpolation=cv2.INTER_CUBIC)
    image = (ground + rng.normal(0, 5, ground.shape)).clip(0, 255).astype(np.uint8)
    rows: list[Row] = []
    placed = torch.empty(0, 5)
    for _ in range(rng.integers(3, 9) * (side // SIDE) ** 2):
        name = str(rng.choice(list(shapes)))
        length, ratio = (rng.uniform(*bounds) for bounds in shapes[name])
        box = torch.tensor([[*rng.uniform(14, side - 14, 2), length, length * ratio, rng.uniform(0, np.pi)]]).float()
        if rotloss.box_iou(box + torch.tensor([0, 0, 4, 4, 0]), placed).sum() > 0:
            continue
        placed = torch.cat([placed, box])
        corners = rotloss.box_convert(box, "rotloss", "corners")[0]
        _fill(image, corners, rng.uniform(140, 255, 3).tolist())
        if name == "boat":
            _fill(image, box[0, :2] + 0.35 * (corners - box[0, :2]), rng.uniform(0, 80, 3).tolist())
        rows.append((corners.flatten().tolist(), name, False))
    return image, Labels.from_rows(rows)


def write_labels(folder: Path, name: str, labels: Labels) -> None:
    """Add one label file to a split in DOTA's layout."""
    rows = zip(labels.corners.reshape(-1, 8).tolist(), labels.names, strict=True)
    lines = (" ".join(f"{value:.2f}" for value in corners) + f" {kind} 0\n" for corners, kind in rows)
    (folder / "labelTxt").mkdir(exist_ok=True)
    (folder / "labelTxt" / f"{name}.txt").write_text("".join(lines), encoding="utf-8")


def write_scene(folder: Path, name: str, image: Image, labels: Labels) -> None:
    """Add an image and its labels to a split in DOTA's layout."""
    write_image(folder / "images" / f"{name}.png", image)
    write_labels(folder, name, labels)


def write_scenes(root: Path, count: int, seed: int) -> None:
    """Write `count` training scenes and a quarter as many for validation, in DOTA's layout."""
    rng = np.random.default_rng(seed)
    for split, size in (("train", count), ("val", max(count // 4, 1))):
        for index in range(size):
            write_scene(root / split, f"{index:04d}", *generate_scene(rng))
