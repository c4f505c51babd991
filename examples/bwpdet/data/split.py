"""Images paired with their labels, by names that hold in training, prediction and evaluation alike."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from bwpdet.files import IMAGE_SUFFIXES, clip, find_files, parse_numbers, read_list, some, subfolder
from bwpdet.types import Labels, Scene

# Control characters, bytes that are not UTF-8, and space at either end: a line of a Task 1 file cannot hold them.
_UNWRITABLE = re.compile(r"[\x00-\x1f\udc80-\udcff]|^[\s\ufeff]|\s\Z")
# GDAL keeps notes on an image in an .aux.xml, and HRSC2016 its class tree in sysdata.xml.
_NOT_LABELS = ("readme.txt", "classes.txt", ".aux.xml", "sysdata.xml")


class NoLabels(ValueError):
    """Labelled images are not where they should be, or are in a format that is not read."""


def label_files(folder: Path, suffix: str = ".txt") -> list[Path]:
    """The files below `folder` that may hold objects."""
    return [path for path in find_files(folder, [suffix]) if not path.name.lower().endswith(_NOT_LABELS)]


def class_name(field: str, names: Mapping[int, str]) -> str:
    """The name of a class that a label file gives by its number."""
    (index,) = parse_numbers([field])
    if not index.is_integer() or int(index) not in names:
        raise ValueError(f"the class must be a whole number from {min(names)} to {max(names)}, got {field}")
    return names[int(index)]


def parse_objects[T, R](path: Path, objects: Iterable[T], parse: Callable[[T], R]) -> list[R]:
    """What `parse` makes of each object of a structured file. An error gains the file's name and the object's place."""
    parsed = []
    for number, item in enumerate(objects, start=1):
        try:
            parsed.append(parse(item))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else clip(error)
            raise ValueError(f"{path}, object {number}: {cause}") from None
    return parsed


@dataclass
class Split:
    """The scenes of one part of a dataset, and all that was left out of it."""

    source: str  # what was read, in words
    dota_version: str | None = None
    scenes: list[Scene] = field(default_factory=list)
    missing_images: list[Path] = field(default_factory=list)  # label files, or entries of a list
    missing_labels: list[Path] = field(default_factory=list)  # images
    repeats: list[Path] = field(default_factory=list)  # an image for each line that was dropped

    def add(self, images: Mapping[str, Path], labels: Mapping[str, Path], read: Callable[[Path], Labels]) -> "Split":
        """Add the images and label files that share a name, and note the rest."""
        paired = [name for name in images if name in labels]
        self.scenes += [Scene(name, images[name], read(labels[name]), labels[name]) for name in paired]
        self.missing_labels += [path for name, path in images.items() if name not in labels]
        self.missing_images += [path for name, path in labels.items() if name not in images]
        return self

    def drop_repeats(self) -> "Split":
        """Keep the first of identical objects, as Ultralytics does."""
        for index, scene in enumerate(self.scenes):
            first: dict[tuple[str, bytes], int] = {}
            keys = zip(scene.labels.names, map(np.ndarray.tobytes, scene.labels.corners), strict=True)
            kept = np.array([first.setdefault(key, row) == row for row, key in enumerate(keys)], bool)
            self.repeats += [scene.image] * (len(kept) - len(first))
            self.scenes[index] = replace(scene, labels=scene.labels[kept])
        return self

    def rename(self) -> "Split":
        """Call the images what `bwpdet predict` calls them, when it is given them all."""
        names = name_images([scene.image for scene in self.scenes] + self.missing_labels)
        self.scenes = [replace(scene, name=name) for scene, name in zip(self.scenes, names, strict=False)]
        return self

    @property
    def images(self) -> dict[str, Path]:
        """The scenes' files, by name."""
        return {scene.name: scene.image for scene in self.scenes}

    def listed_in(self, file: Path) -> tuple[list[Scene], list[str]]:
        """The scenes that a text file lists, and the lines that mean none of them."""
        if not (lines := read_list(file)):
            raise NoLabels(f"{file} lists no images")
        matches = match_images(lines, self.images)
        chosen = set(matches.values())
        return [scene for scene in self.scenes if scene.name in chosen], [line for line in lines if line not in matches]

    def describe(self) -> str:
        """What the split holds, and everything that is left out."""
        objects = sum(len(scene.labels) for scene in self.scenes)
        empty = sum(not len(scene.labels) for scene in self.scenes)
        flat = [scene.image for scene in self.scenes for _ in range(scene.labels.zero_area.sum())]
        lines = [f"{self.source}: {len(self.scenes)} images ({empty} without objects), {objects} objects"]
        left_out = {
            "zero-area boxes, not trained on": flat,
            "repeated objects, left out": self.repeats,
            "label files with a missing image, left out": self.missing_images,
            "images with a missing label file, left out": self.missing_labels,
        }
        lines += [f"  {len(paths)} {what}: {some(p.name for p in paths)}" for what, paths in left_out.items() if paths]
        return "\n".join(lines)


def read_pairs(folder: Path, suffix: str, read: Callable[[Path, Path], Labels], *, with_images: bool) -> Split:
    """Read a label file for each image, beside it or anywhere else below `folder`. `read` takes the two paths."""
    image_root = subfolder(folder, "allimages", "jpegimages", "images") or folder
    files = label_files(label_root := subfolder(folder, "annotations", suffix[1:]) or folder, suffix)
    pictures = find_files(image_root) if files else []
    if {path.parent for path in files} <= {path.parent for path in pictures}:
        labels, images = by_name(files, folder), by_name(pictures, folder)
    elif len({path.stem for path in files}) < len(files):
        labels, images = by_name(files, label_root), by_name(pictures, image_root)
    else:
        labels, images = by_name(files), by_name(pictures)
    images = images if with_images or pictures else labels
    image_of = {labels[name]: image for name, image in images.items() if name in labels}
    if not image_of:  # the files are of another format as a rule, which reading them names
        for path in files:
            read(path, path)
    split = Split(f"{folder} ({suffix[1:].upper()})").add(images, labels, lambda path: read(path, image_of[path]))
    return split.drop_repeats().rename()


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
