"""NWPU VHR-10 and UCAS-AOD, which have no splits of their own."""

import re
from pathlib import Path

from bwpdet.data.split import Split, by_name, class_name, label_files
from bwpdet.files import find_files, parse_lines, parse_numbers, subfolder, subfolders
from bwpdet.types import Labels, Row

_NWPU_NAMES = (
    "airplane ship storage-tank baseball-diamond tennis-court basketball-court ground-track-field harbor bridge vehicle"
)
_NWPU_CORNER = r"\(([^(),]+),([^(),]+)\)\s*,\s*"
_NWPU_OBJECT = re.compile(_NWPU_CORNER * 2 + r"([^\s(),]+)\s*")


def _parse_nwpu(line: str) -> list[Row]:
    rows, position = [], 0
    while position < len(line):  # some of the published files have two objects on a line
        if not (match := _NWPU_OBJECT.match(line, position)):
            raise ValueError("expected (x1,y1),(x2,y2),class")
        x1, y1, x2, y2 = parse_numbers(match.groups()[:4])
        name = class_name(match[5], dict(enumerate(_NWPU_NAMES.split(), start=1)))
        rows.append(([x1, y1, x2, y1, x2, y2, x1, y2], name, False))
        position = match.end()
    return rows


def read_nwpu(path: str | Path) -> Labels:
    """Read NWPU VHR-10's horizontal boxes, `(x1,y1),(x2,y2),class`."""
    return Labels.from_rows(parse_lines(path, _parse_nwpu))


def read_nwpu_folder(folder: Path, truth: Path) -> Split:
    """Negative images repeat the positive ones' stems, so their names keep their folder."""
    images = by_name(find_files(subfolder(folder, "positive image set") or folder / "positive image set"))
    split = Split(f"{folder} (NWPU VHR-10)").add(images, by_name(label_files(truth)), read_nwpu)
    if negatives := subfolder(folder, "negative image set"):
        split.add(backgrounds := by_name(find_files(negatives), folder), backgrounds, lambda _: Labels.from_rows())
    return split.drop_repeats()


def read_ucas_aod(path: str | Path, name: str) -> Labels:
    """Read lines of 13 numbers: four corners, then an angle and a horizontal box, which add nothing to them."""

    def parse(line: str) -> list[Row]:
        fields = line.split(maxsplit=1000)
        if len(fields) != 13:
            raise ValueError(f"expected UCAS-AOD's 13 numbers, got {len(fields)} fields")
        return [(parse_numbers(fields[:8]), name, False)]

    return Labels.from_rows(parse_lines(path, parse))


def read_ucas_aod_folder(folder: Path) -> Split:
    """Each subfolder is a class, or holds negative images."""
    split = Split(f"{folder} (UCAS-AOD)")
    for child in subfolders(folder):
        images, labels = by_name(find_files(child), folder), by_name(label_files(child), folder)
        if child.name.lower().startswith("neg") and not labels:
            split.add(images, images, lambda _: Labels.from_rows())
        else:
            split.add(images, labels, lambda path: read_ucas_aod(path, path.parent.name))
    return split.drop_repeats().rename()
