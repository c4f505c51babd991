"""Detections by class, and DOTA's Task 1 files: `Task1_<class>.txt` with lines of `image score x1 y1 ... x4 y4`."""

import os
import re
from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import numpy as np

from bwpdet.files import find_files, writing
from bwpdet.labels import Array
from bwpdet.names import by_name
from bwpdet.text import MIB, parse_lines, parse_numbers, read_list

if TYPE_CHECKING:
    from bwpdet.inference import Objects

UNFINISHED = "unfinished.txt"
_PREFIX = "Task1_"
_LIMIT = 1024 * MIB
_LINE = "%s %.6f" + " %.2f" * 8 + "\n"


class Detections(NamedTuple):
    """The detections of one class in all images."""

    images: list[str]
    scores: Array  # (N,)
    corners: Array  # (N, 4, 2)

    def renamed(self, names: Mapping[str, str]) -> "Detections":
        """Those in the images that `names` has, under the new names."""
        kept = np.fromiter(map(names.__contains__, self.images), bool, len(self.images))
        images = [names[image] for image in self.images if image in names]
        return Detections(images, self.scores[kept], self.corners[kept])


def group_by_class(found: Mapping[str, "Objects"], classes: Sequence[str]) -> dict[str, Detections]:
    """Regroup the objects of each image."""
    images = np.repeat(np.array(list(found), object), [len(objects.scores) for objects in found.values()])
    scores = np.concatenate([objects.scores.double().numpy() for objects in found.values()])
    corners = np.concatenate([objects.corners for objects in found.values()])
    labels = np.concatenate([objects.classes.numpy() for objects in found.values()])
    masks = {name: labels == number for number, name in enumerate(classes)}
    return {name: Detections(images[mask].tolist(), scores[mask], corners[mask]) for name, mask in masks.items()}


def _file_name(name: str) -> str:
    """Characters that a file name cannot hold are percent-encoded."""
    return _PREFIX + re.sub(r'[\x00-\x1f/\\:*?"<>|%]', lambda match: f"%{ord(match[0]):02X}", name) + ".txt"


class Task1Writer:
    """Adds images to the files of an empty folder, each whole or not at all. `UNFINISHED` lists those still to come.

    That list is written first and only ever shrinks, so neither a kill nor a full disk can leave it out.
    """

    def __init__(self, folder: Path, classes: Sequence[str], images: Iterable[str]) -> None:
        self._list, self._unfinished = folder / UNFINISHED, dict.fromkeys(images)
        self._paths = {name: folder / _file_name(name) for name in classes}
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise ValueError(f"{folder} is not empty and will not be overwritten; choose another --out")
        with writing(folder):
            self._list.touch(exist_ok=False)  # which stops a second command that found the folder empty too
            self._write_list()
            for path in self._paths.values():
                path.touch(exist_ok=False)

    def add(self, image: str, detections: Mapping[str, Detections]) -> None:
        """Append the detections of one image."""
        sizes = {}
        try:
            for name, (images, scores, corners) in detections.items():
                path, rows = self._paths[name], np.column_stack([scores, corners.reshape(-1, 8)]).tolist()
                sizes[path] = path.stat().st_size
                with writing(path), path.open("a", encoding="utf-8") as file:
                    file.writelines(_LINE % (own, *row) for own, row in zip(images, rows, strict=True))
        except BaseException:
            for path, size in sizes.items():
                os.truncate(path, size)
            raise
        del self._unfinished[image]

    def close(self) -> None:
        """Leave the list only if some images are not in the files."""
        if self._unfinished:
            with suppress(OSError):  # the longer list errs on the safe side
                self._write_list()
        else:
            self._list.unlink()

    def _write_list(self) -> None:
        with self._list.open("r+", encoding="utf-8") as file:
            file.writelines(f"{image}\n" for image in self._unfinished)
            file.truncate()


def read_unfinished(folder: Path) -> list[str]:
    """The images that `predict.py` was given and that are not in its files."""
    return [image for path in folder.rglob(UNFINISHED) for image in read_list(path)]


def _read_class(path: Path) -> Detections:
    numbers = array("d")

    def parse(line: str) -> list[str]:
        fields = line.rsplit(maxsplit=9)  # from the right, since an image's name may hold spaces
        if len(fields) != 10:
            raise ValueError("expected an image name, a score and 8 coordinates")
        numbers.fromlist(parse_numbers(fields[1:]))
        return fields[:1]

    images = parse_lines(path, parse, _LIMIT)
    rows = np.asarray(numbers).reshape(-1, 9)
    return Detections(images, rows[:, 0], rows[:, 1:].reshape(-1, 4, 2))


def read_task1(folder: Path) -> dict[str, Detections]:
    """Read the Task 1 files in `folder`."""
    paths = [path for path in find_files(folder, [".txt"]) if path.name.lower().startswith(_PREFIX.lower())]
    if not paths:
        raise ValueError(f"{folder} holds no {_PREFIX}<class>.txt files")
    return {unquote(stem[len(_PREFIX) :]): _read_class(path) for stem, path in by_name(paths).items()}
