"""What an image is called, in training, prediction and evaluation alike."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from bwpdet.errors import some
from bwpdet.files import IMAGE_SUFFIXES

# Control characters, bytes that are not UTF-8, and space at either end: a line of a Task 1 file cannot hold them.
_UNWRITABLE = re.compile(r"[\x00-\x1f\udc80-\udcff]|^[\s\ufeff]|\s\Z")


def _clean(name: str) -> str:
    composed = unicodedata.normalize("NFC", name)  # macOS may store a letter and its accent apart
    return _UNWRITABLE.sub(lambda match: "".join(f"%{byte:02X}" for byte in os.fsencode(match[0])), composed)


def path_below(path: Path, root: str | Path) -> str:
    """The path below `root` without its suffix, as a name."""
    return _clean(path.relative_to(root).with_suffix("").as_posix())


def name_images(paths: Sequence[Path]) -> dict[str, Path]:
    """Key images by their stem or, if any two share a stem, by their path below the folder that holds them all.

    Images that differ by their suffix alone keep it.
    """
    names = [_clean(path.stem) for path in paths]
    if len(set(names)) < len(names):
        root = os.path.commonpath([path.parent for path in paths])
        names = [path_below(path, root) for path in paths]
    counts = Counter(names)
    named: dict[str, Path] = {}
    for name, path in zip(names, paths, strict=True):
        while name in named or counts[name] > 1:
            name += path.suffix
        named[name] = path
    return named


def by_name(paths: Iterable[Path], root: Path | None = None) -> dict[str, Path]:
    """Key files that are to be paired by their stem or, given `root`, by their path below it without the suffix."""
    named: dict[str, Path] = {}
    for path in paths:
        name = _clean(path.stem) if root is None else path_below(path, root)
        if named.setdefault(name, path) != path:
            raise ValueError(f"{named[name]} and {path} would both be called {name!r}, and a name must mean one file")
    return named


def _parts(name: str) -> tuple[str, ...]:
    """The stem, then the folders outwards."""
    bare, suffix = os.path.splitext(name)
    *folders, stem = re.split(r"[/\\]", bare if suffix.lower() in IMAGE_SUFFIXES else name)
    return _clean(stem), *(_clean(folder) for folder in reversed(folders) if folder.strip("."))


def match_images(names: Iterable[str], known: Mapping[str, Path]) -> dict[str, str]:
    """The known image that each name means, if any: the one so called, or the one whose path ends so.

    Where only a label file is known, the name may give folders that its own name lacks.
    """
    whole, ending = defaultdict(list), defaultdict(list)  # the images by all their parts, and by the innermost few
    for name, path in known.items():
        parts = _parts(path.as_posix() if path.suffix.lower() in IMAGE_SUFFIXES else name)
        whole[parts].append(name)
        for count in range(1, len(parts)):
            ending[parts[:count]].append(name)
    matches: dict[str, str] = {}
    claimed: dict[str, str] = {}
    for name in dict.fromkeys(names):
        parts = _parts(name)
        shorter = [image for count in range(len(parts)) for image in whole[parts[: count + 1]]]
        fits = [name] if name in known else ending[parts] + shorter
        if len(fits) > 1:
            raise ValueError(f"the image {name!r} could be any of {some(fits)}")
        for image in fits:
            if claimed.setdefault(image, name) != name:
                raise ValueError(f"{claimed[image]!r} and {name!r} could both be the labelled image {image!r}")
            matches[name] = image
    return matches
