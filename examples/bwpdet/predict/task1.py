"""DOTA's Task 1 files: `Task1_<class>.txt` with lines of `image score x1 y1 ... x4 y4`."""

import re
from array import array
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from bwpdet.data.split import by_name
from bwpdet.files import MIB, find_files, parse_lines, parse_numbers, write_lines
from bwpdet.types import Detections

UNFINISHED = "unfinished.txt"  # lists the images that a prediction was given and that are not in its files
_PREFIX = "Task1_"
_NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|%]')  # these are percent-encoded
_LINE = "%s %.6f" + " %.2f" * 8


def write_task1(folder: Path, detections: Mapping[str, Detections]) -> None:
    """Write a file for each class, each whole or not at all."""
    for name, found in detections.items():
        rows = np.column_stack([found.scores, found.corners.reshape(-1, 8)])
        lines = (_LINE % (image, *row.tolist()) for image, row in zip(found.images, rows, strict=True))
        encoded = _NOT_IN_FILE_NAMES.sub(lambda match: f"%{ord(match[0]):02X}", name)
        write_lines(folder / f"{_PREFIX}{encoded}.txt", lines)


def _read_class(path: Path) -> Detections:
    numbers = array("d")

    def parse(line: str) -> list[str]:
        fields = line.rsplit(maxsplit=9)  # from the right, since an image's name may hold spaces
        if len(fields) != 10:
            raise ValueError("expected an image name, a score and 8 coordinates")
        numbers.fromlist(parse_numbers(fields[1:]))
        return fields[:1]

    images = parse_lines(path, parse, limit=1024 * MIB)
    rows = np.asarray(numbers).reshape(-1, 9)
    return Detections(images, rows[:, 0], rows[:, 1:].reshape(-1, 4, 2))


def read_task1(folder: Path) -> dict[str, Detections]:
    paths = [path for path in find_files(folder, [".txt"]) if path.name.lower().startswith(_PREFIX.lower())]
    if not paths:
        raise ValueError(f"{folder} holds no {_PREFIX}<class>.txt files")
    return {unquote(stem[len(_PREFIX) :]): _read_class(path) for stem, path in by_name(paths).items()}
