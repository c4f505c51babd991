"""DOTA 1.0, 1.5 and 2.0, as their archives unpack: `images/`, and `labelTxt/` or its like."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
from bwpdet.config import DOTA_VERSIONS
from bwpdet.data.split import NoLabels, Split, by_name, label_files
from bwpdet.files import find_files, parse_lines, parse_numbers, subfolder, subfolders
from bwpdet.types import Labels, Row

_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_HEADER = re.compile(r"(imagesource|gsd|acquisition dates?)\s*:", re.IGNORECASE)
LABEL_FOLDER = re.compile(r"(labeltxt([-_]?v\d\.\d)?|annfiles|dota-v\d\.\d_(train|val))", re.IGNORECASE)
_VERSION = re.compile(r"(?:dota|labeltxt)[-_ ]?v?(1\.0|1\.5|2\.0)", re.IGNORECASE)
_NOT_ORIENTED = re.compile(r"hbb|task2|reclabel|(^|/)meta(/|$)", re.IGNORECASE)  # these repeat the same file names


@lru_cache(maxsize=1024)
def _name_and_difficulty(text: str) -> tuple[str, bool]:
    fields = text.split(maxsplit=20)
    words, flag = (fields[:-1], fields[-1]) if len(fields) > 1 else (fields, "0")
    # A name is a whole number, or words such as "Pier 7". A stray coordinate, a score, a second flag or a second object
    # must not pass for part of one.
    numbers = [word for word in words if _NUMBER.fullmatch(word)]
    plain = not numbers or (len(numbers) == 1 and numbers[0].isdecimal())
    if not words or not plain or (len(words) > 1 and (_NUMBER.fullmatch(words[0]) or numbers == ["0"])):
        raise ValueError("expected 8 coordinates, a class name and an optional difficulty")
    if not _NUMBER.fullmatch(flag) or float(flag) not in (0, 1, 2):
        raise ValueError(f"the difficulty after the class name must be 0, 1 or 2, got {flag!r}")
    return " ".join(words), float(flag) != 0


def _parse(line: str) -> list[Row]:
    if _HEADER.match(line):
        return []
    fields = line.split(maxsplit=8)
    name, difficult = _name_and_difficulty(fields[8] if len(fields) == 9 else "")
    return [(parse_numbers(fields[:8]), name, difficult)]


def read_dota(path: str | Path) -> Labels:
    """Read lines of `x1 y1 ... x4 y4 class [difficulty]`. Zero-area boxes are kept: see `Labels.zero_area`."""
    return Labels.from_rows(parse_lines(path, _parse))


def label_folders(folder: Path) -> list[Path]:
    """The folders in `folder` that are named as DOTA's labels are, or else as MMRotate's tiles' are."""
    found = [path for path in subfolders(folder) if LABEL_FOLDER.fullmatch(path.name)]
    return [path for path in found if path.name.lower() != "annfiles"] or found


def _files_by_version(folders: Sequence[Path]) -> dict[str | None, list[Path]]:
    """The innermost folder that names a version decides."""
    versions: dict[str | None, list[Path]] = {}
    for folder in folders:
        for parent, paths in groupby(label_files(folder), lambda path: path.parent):
            if not _NOT_ORIENTED.search(below := parent.relative_to(folder).as_posix()):
                versions.setdefault([None, *_VERSION.findall(f"{folder.name}/{below}")][-1], []).extend(paths)
    return versions


def read_folders(folders: Sequence[Path], version: str | None, *, with_images: bool) -> Split:
    """Read the labels of `version` or, without one, the earliest there are."""
    root, versions = folders[0].parent, _files_by_version(folders)
    present = [known for known in (None, *DOTA_VERSIONS) if known in versions]
    if not present:
        raise ValueError(f"{folders[0]} holds no .txt label files")
    # Labels that name no version may be of any, but beside those of a later one they are 1.0's.
    unversioned_will_do = present == [None] or (None in present and version == "1.0")
    if version and version not in present and not unversioned_will_do:
        raise ValueError(f"{root} has no labels of DOTA {version}, only of {' and '.join(filter(None, present))}")
    chosen = version if version in present else present[0]
    above = [match[1] for folder in (root, root.parent) if (match := _VERSION.fullmatch(folder.name))]  # DOTA-v1.5/val
    version = version or chosen or (above[0] if above and len(present) == 1 else None)
    counts_difficult = version not in (None, "1.0")

    def read(path: Path) -> Labels:
        labels = read_dota(path)
        return replace(labels, difficult=np.zeros(len(labels), bool)) if counts_difficult else labels

    notes = [f"DOTA {version}" if version else "DOTA's layout, scored as 1.0"]
    notes += [f"difficult objects {'count' if counts_difficult else 'are ignored'} in scores"]
    if others := [known for known in present if known not in (None, chosen)]:
        notes += [f"--dota-version chooses {' or '.join(map(str, others))}"]
    labels = by_name(versions[chosen])
    if not (pictures := subfolder(root, "images")) and with_images:
        raise NoLabels(f"{root} has DOTA's labels, and no images/ beside them")
    paths = find_files(pictures) if pictures else []
    images = by_name(paths) if with_images else labels | {path.stem: path for path in paths if path.stem in labels}
    source = os.path.commonpath([path.parent for path in versions[chosen]])
    return Split(f"{source} ({'; '.join(notes)})", version).add(images, labels, read)
