"""DOTA 1.0, 1.5 and 2.0, as their archives unpack."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bwpdet.datasets.split import MissingSplit, Split, label_files
from bwpdet.files import find_files, subfolder, subfolders
from bwpdet.labels import Labels, read_dota
from bwpdet.names import by_name

VERSIONS = ("1.0", "1.5", "2.0")
_LABEL_FOLDER = re.compile(r"(labeltxt([-_]?v\d\.\d)?|annfiles|dota-v\d\.\d_(train|val))", re.IGNORECASE)
_VERSION = re.compile(r"(?:dota|labeltxt)[-_ ]?v?(1\.0|1\.5|2\.0)", re.IGNORECASE)
_NOT_ORIENTED = re.compile(r"hbb|task2|reclabel|(^|/)meta(/|$)", re.IGNORECASE)  # these repeat the same file names


def label_folders(folder: Path) -> list[Path]:
    """The folders in `folder` that are named as DOTA's labels are, or else as MMRotate's tiles' are."""
    found = [path for path in subfolders(folder) if is_label_folder(path)]
    return [path for path in found if path.name.lower() != "annfiles"] or found


def is_label_folder(folder: Path) -> bool:
    """Whether `folder` is one of those."""
    return bool(_LABEL_FOLDER.fullmatch(folder.name))


def _version_in(path: Path) -> str | None:
    """The innermost folder that names a version decides."""
    return [None, *_VERSION.findall(path.as_posix())][-1]


def _version_above(split: Path) -> str | None:
    """That of DOTA-v1.5/val/labelTxt, but not of a folder whose name only mentions a version."""
    return next((match[1] for folder in (split, split.parent) if (match := _VERSION.fullmatch(folder.name))), None)


def _files_by_version(folders: Sequence[Path]) -> dict[str | None, list[Path]]:
    versions: dict[str | None, list[Path]] = {}
    for folder in folders:
        paths = label_files(folder)
        below = {parent: parent.relative_to(folder) for parent in {path.parent for path in paths}}
        oriented = {
            parent: _version_in(folder.name / part)
            for parent, part in below.items()
            if not _NOT_ORIENTED.search(part.as_posix())
        }
        for path in paths:
            if path.parent in oriented:
                versions.setdefault(oriented[path.parent], []).append(path)
    return versions


def read_folders(folders: Sequence[Path], version: str | None, *, with_images: bool) -> Split:
    """Read the labels of `version` or, without one, the earliest there are."""
    root, versions = folders[0].parent, _files_by_version(folders)
    present = [known for known in (None, *VERSIONS) if known in versions]
    if not present:
        raise ValueError(f"{folders[0]} holds no .txt label files")
    # Labels that name no version may be of any, but beside those of a later one they are 1.0's.
    unversioned_will_do = present == [None] or (None in present and version == "1.0")
    if version and version not in present and not unversioned_will_do:
        raise ValueError(f"{root} has no labels of DOTA {version}, only of {' and '.join(filter(None, present))}")
    chosen = version if version in present else present[0]
    version = version or chosen or (_version_above(root) if len(present) == 1 else None)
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
        raise MissingSplit(f"{root} has DOTA's labels, and no images/ beside them")
    paths = find_files(pictures) if pictures else []
    images = by_name(paths) if with_images else labels | {path.stem: path for path in paths if path.stem in labels}
    source = os.path.commonpath([path.parent for path in versions[chosen]])
    return Split(f"{source} ({'; '.join(notes)})", version).add(images, labels, read)
