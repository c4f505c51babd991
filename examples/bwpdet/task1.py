"""Detections by class, and DOTA's Task 1 files: `Task1_<class>.txt` with lines of `image score x1 y1 ... x4 y4`."""

import re
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import numpy as np

from bwpdet.files import by_name, find_files
from bwpdet.labels import Array, parse_lines, parse_numbers

if TYPE_CHECKING:
    from bwpdet.inference import Objects

_PREFIX = "Task1_"


class Detections(NamedTuple):
    """The detections of one class in all images."""

    images: list[str]
    scores: Array  # (N,)
    corners: Array  # (N, 4, 2)

    def within(self, images: Container[str]) -> "Detections":
        """Those in the given images."""
        rows = [row for row, image in enumerate(self.images) if image in images]
        return Detections([self.images[row] for row in rows], self.scores[rows], self.corners[rows])


def group_by_class(found: Mapping[str, "Objects"], classes: Sequence[str]) -> dict[str, Detections]:
    """Regroup the objects of each image."""
    images = np.repeat(np.array(list(found), object), [len(objects.scores) for objects in found.values()])
    scores = np.concatenate([objects.scores.double().numpy() for objects in found.values()])
    corners = np.concatenate([objects.corners for objects in found.values()])
    labels = np.concatenate([objects.classes.numpy() for objects in found.values()])
    masks = {name: labels == number for number, name in enumerate(classes)}
    return {name: Detections(images[mask].tolist(), scores[mask], corners[mask]) for name, mask in masks.items()}


def write_task1(folder: Path, detections: Mapping[str, Detections]) -> None:
    """Write a file for each class. Characters that a file name cannot hold are percent-encoded."""
    line = "%s %.6f" + " %.2f" * 8 + "\n"
    for name, (images, scores, corners) in detections.items():
        safe = re.sub(r'[\x00-\x1f/\\:*?"<>|%]', lambda match: f"%{ord(match[0]):02X}", name)
        rows = np.column_stack([scores, corners.reshape(-1, 8)]).tolist()
        with (folder / f"{_PREFIX}{safe}.txt").open("x", encoding="utf-8") as file:
            file.writelines(line % (image, *row) for image, row in zip(images, rows, strict=True))


def _parse(line: str) -> list[tuple[str, list[float]]]:
    image, *fields = line.rsplit(maxsplit=9)  # from the right, since an image's name may hold spaces
    if len(fields) != 9:
        raise ValueError("expected an image name, a score and 8 coordinates")
    return [(image, parse_numbers(fields))]


def read_task1(folder: Path) -> dict[str, Detections]:
    """Read the Task 1 files in `folder`."""
    paths = [path for path in find_files(folder, [".txt"]) if path.name.lower().startswith(_PREFIX.lower())]
    if not paths:
        raise ValueError(f"{folder} holds no {_PREFIX}<class>.txt files")
    detections = {}
    for stem, path in by_name(paths).items():
        rows = parse_lines(path, _parse)
        numbers = np.array([row for _, row in rows], np.float64).reshape(-1, 9)
        name = unquote(stem[len(_PREFIX) :])
        detections[name] = Detections([image for image, _ in rows], numbers[:, 0], numbers[:, 1:].reshape(-1, 4, 2))
    return detections
