"""Readers for one label file of DOTA, UCAS-AOD, NWPU VHR-10 or YOLO-OBB."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bwpdet.text import parse_lines, parse_numbers

Array = NDArray[np.float64]
Row = tuple[list[float], str, bool]  # eight coordinates, class name, difficult

NWPU_CLASSES = (
    "airplane",
    "ship",
    "storage-tank",
    "baseball-diamond",
    "tennis-court",
    "basketball-court",
    "ground-track-field",
    "harbor",
    "bridge",
    "vehicle",
)
_DOTA_HEADER = re.compile(r"(imagesource|gsd|acquisition dates?)\s*:", re.IGNORECASE)
_NWPU_CORNER = r"\(([^(),]+),([^(),]+)\)\s*,\s*"
_NWPU_OBJECT = re.compile(_NWPU_CORNER * 2 + r"([^\s(),]+)\s*")


@dataclass(frozen=True)
class Labels:
    """The objects of one image, in file order."""

    corners: Array  # (N, 4, 2), pixels
    names: tuple[str, ...]
    difficult: NDArray[np.bool_]  # (N,)

    @classmethod
    def from_rows(cls, rows: Sequence[Row] = ()) -> "Labels":
        """Gather parsed lines. No rows make the labels of a background image."""
        corners = np.array([row[0] for row in rows], dtype=np.float64).reshape(-1, 4, 2)
        return cls(corners, tuple(row[1] for row in rows), np.array([row[2] for row in rows], dtype=bool))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, kept: NDArray[np.bool_]) -> "Labels":
        return Labels(self.corners[kept], tuple(compress(self.names, kept)), self.difficult[kept])

    @property
    def repeated(self) -> NDArray[np.bool_]:
        """Which objects have the class and the corners of an earlier one."""
        first: dict[tuple[str, bytes], int] = {}
        keys = zip(self.names, (corners.tobytes() for corners in self.corners), strict=True)
        return np.array([first.setdefault(key, row) != row for row, key in enumerate(keys)], bool)

    @property
    def zero_area(self) -> NDArray[np.bool_]:
        """Which objects have all four corners on one line."""
        spokes = self.corners[:, 1:] - self.corners[:, :1]
        turned = np.roll(spokes, 1, axis=1)
        cross = spokes[..., 0] * turned[..., 1] - spokes[..., 1] * turned[..., 0]
        return np.asarray(np.abs(cross).max(axis=1) <= 1e-9 * np.square(spokes).sum(axis=(1, 2)))


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _class_name(field: str, names: Mapping[int, str]) -> str:
    (index,) = parse_numbers([field])
    if not index.is_integer() or int(index) not in names:
        raise ValueError(f"the class must be a whole number from {min(names)} to {max(names)}, got {field}")
    return names[int(index)]


@lru_cache(maxsize=1024)
def _name_and_difficulty(text: str) -> tuple[str, bool]:
    fields = text.split(maxsplit=20)
    words, flag = (fields[:-1], fields[-1]) if len(fields) > 1 else (fields, "0")
    # A name is a whole number, or words such as "Pier 7". A stray coordinate, a score, a second flag or a second object
    # must not pass for part of one.
    numbers = [word for word in words if _is_number(word)]
    plain = not numbers or (len(numbers) == 1 and numbers[0].isdecimal())
    if not words or not plain or (len(words) > 1 and (_is_number(words[0]) or numbers == ["0"])):
        raise ValueError("expected 8 coordinates, a class name and an optional difficulty")
    if not _is_number(flag) or float(flag) not in (0, 1, 2):
        raise ValueError(f"the difficulty after the class name must be 0, 1 or 2, got {flag!r}")
    return " ".join(words), float(flag) != 0


def _parse_dota(line: str) -> list[Row]:
    if _DOTA_HEADER.match(line):
        return []
    fields = line.split(maxsplit=8)
    name, difficult = _name_and_difficulty(fields[8] if len(fields) == 9 else "")
    return [(parse_numbers(fields[:8]), name, difficult)]


def read_dota(path: str | Path) -> Labels:
    """Read lines of `x1 y1 ... x4 y4 class [difficulty]`. Zero-area boxes are kept: see `Labels.zero_area`."""
    return Labels.from_rows(parse_lines(path, _parse_dota))


def read_ucas_aod(path: str | Path, name: str) -> Labels:
    """Read lines of 13 numbers: four corners, then an angle and a horizontal box, which add nothing to them."""

    def parse(line: str) -> list[Row]:
        fields = line.split(maxsplit=1000)
        if len(fields) != 13:
            raise ValueError(f"expected UCAS-AOD's 13 numbers, got {len(fields)} fields")
        return [(parse_numbers(fields[:8]), name, False)]

    return Labels.from_rows(parse_lines(path, parse))


def _parse_nwpu(line: str) -> list[Row]:
    rows, position = [], 0
    while position < len(line):  # some of the published files have two objects on a line
        match = _NWPU_OBJECT.match(line, position)
        if match is None:
            raise ValueError("expected (x1,y1),(x2,y2),class")
        x1, y1, x2, y2 = parse_numbers(match.groups()[:4])
        name = _class_name(match[5], dict(enumerate(NWPU_CLASSES, start=1)))
        rows.append(([x1, y1, x2, y1, x2, y2, x1, y2], name, False))
        position = match.end()
    return rows


def read_nwpu(path: str | Path) -> Labels:
    """Read NWPU VHR-10's horizontal boxes, `(x1,y1),(x2,y2),class`."""
    return Labels.from_rows(parse_lines(path, _parse_nwpu))


def read_yolo_obb(path: str | Path, names: Mapping[int, str], width: int, height: int) -> Labels:
    """Read lines of `class x1 y1 ... x4 y4`, whose coordinates are fractions of the image's width and height."""

    def parse(line: str) -> list[Row]:
        fields = line.split(maxsplit=1000)
        if len(fields) != 9:
            raise ValueError(f"expected a class number and 8 coordinates, got {len(fields)} fields")
        fractions = parse_numbers(fields[1:])
        if max(map(abs, fractions)) > 4:  # corners may lie outside the image, but not by several image sizes
            raise ValueError("coordinates must be fractions of the image size, not pixels")
        pixels = [value * side for value, side in zip(fractions, (width, height) * 4, strict=True)]
        return [(pixels, _class_name(fields[0], names), False)]

    return Labels.from_rows(parse_lines(path, parse))
