"""YOLO-OBB: `data.yaml` or `classes.txt`, and images and labels found as Ultralytics finds them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, product
from pathlib import Path
from typing import Any

import yaml
from bwpdet.config import SPLITS
from bwpdet.data.dota import read_dota
from bwpdet.data.split import NoLabels, Split, class_name, label_files, name_images, path_below
from bwpdet.files import MIB, absolute, clip, find_files, parse_lines, parse_numbers, read_list, read_text, some
from bwpdet.types import Labels, Row, Scene

SUFFIXES = (".yaml", ".yml")
_NULLS = ("", "~", "null", "Null", "NULL")
_MAX_CLASSES = 100_000


@dataclass(frozen=True)
class Description:
    """Class names by number, and each declared split's folders or lists of images."""

    file: Path
    names: dict[int, str]
    entries: dict[str, list[str]] = field(default_factory=dict)
    path: str = ""

    @property
    def root(self) -> Path:
        """Where the entries lie: the first reading of `path:` that holds the most of them."""
        # Ultralytics tries the working folder and its datasets/. A dataset that has been moved keeps its old `path:`.
        here = self.file.parent
        roots = [base / self.path for base in (here, Path(), Path("datasets"))] if self.path else []
        entries = [entry for split in self.entries.values() for entry in split]
        return absolute(max([*roots, here], key=lambda root: sum(_locate(root, entry).exists() for entry in entries)))


def _locate(root: Path, entry: str) -> Path:
    """Roboflow writes `../train/images` for what lies in the root, and Windows writes backslashes."""
    entry = entry.replace("\\", "/")
    inside = root / entry.removeprefix("../")
    return absolute(inside if inside.exists() and not (root / entry).exists() else root / entry)


def _texts(key: str, value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) and item.strip() for item in items):
        raise ValueError(f"{key}: must hold plain, non-empty text")
    return items


def _whole(text: str, what: str) -> int:
    digits = text.removesuffix(".0")
    if not (digits.isdecimal() and len(digits) < 10 and int(digits) <= _MAX_CLASSES):
        raise ValueError(f"{what} must be a whole number up to {_MAX_CLASSES}, got {clip(text)!r}")
    return int(digits)


def _names(contents: dict[str, Any]) -> dict[int, str]:
    count = _whole(" ".join(_texts("nc", contents["nc"])), "nc:") if "nc" in contents else None
    listed = contents.get("names", [f"class_{number}" for number in range(count or 0)])
    if not listed or isinstance(listed, str):
        raise ValueError("names: must list the classes, or nc: count them")
    if count not in (None, len(listed)):
        raise ValueError(f"names: has {len(listed)} classes, and nc: says {count}")
    if isinstance(listed, list):
        return dict(enumerate(_texts("names", listed)))
    numbers = [_whole(key, "a key of names:") for key in listed]
    return dict(zip(numbers, _texts("names", list(listed.values())), strict=True))


def read_description(file: Path) -> Description | None:
    """None if the YAML describes something else. Its `download:` script is never run."""
    text = read_text(file, MIB)
    if not re.search(r"\b(names|nc)\b", text):
        return None
    try:
        loaded = yaml.load(text, yaml.BaseLoader)  # a class called "no" or "007" stays text
        items = loaded.items() if isinstance(loaded, dict) else []
        contents = {key.lower(): value for key, value in items if value not in _NULLS}
        declared = {split: key for split, keys in SPLITS.items() for key in reversed(keys) if contents.get(key)}
        if "names" not in contents and not ("nc" in contents and declared):
            return None
        if "kpt_shape" in contents:
            raise ValueError("this is YOLO's format for poses; YOLO-OBB's is read")
        entries = {split: _texts(key, contents[key]) for split, key in declared.items()}
        path = " ".join(_texts("path", contents.get("path", []))).replace("\\", "/")
        return Description(absolute(file), _names(contents), entries, path)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ValueError(f"{file}: {clip(error, 500)}") from error


def find_yaml(folder: Path) -> Description | None:
    """`data.yaml` and a file named after its folder come before others."""
    files = [path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES]
    files.sort(key=lambda path: (path.stem not in ("data", folder.name), path))
    return next(filter(None, map(read_description, files)), None)


def find_description(split: Path) -> Description | None:
    """The nearest in a split's folder or the two above it. Label Studio writes a `classes.txt` in place of a YAML."""
    for folder in (split, *split.parents[:2]):
        if description := find_yaml(folder):
            return description
        for file in (folder / "classes.txt", folder / "labels/classes.txt"):
            if file.is_file() and (names := parse_lines(file, lambda line: [line], MIB)):
                return Description(file, dict(enumerate(names)))
    return None


def read_yolo_obb(path: str | Path, names: Mapping[int, str], width: int, height: int) -> Labels:
    """Read lines of `class x1 y1 x2 y2 ...`, whose coordinates are fractions of the image's width and height."""

    def parse(line: str) -> list[Row]:
        number, *fields = line.split(maxsplit=100_000)
        if len(fields) == 4:
            raise ValueError("this is YOLO's format for horizontal boxes, which have no angle; YOLO-OBB's is read")
        if len(fields) < 6 or len(fields) % 2:
            raise ValueError(f"expected a class number and the x and y of 3 or more points, got {len(fields)} numbers")
        fractions = parse_numbers(fields)
        if max(map(abs, fractions)) > 4:  # corners may lie outside the image, but not by several image sizes
            raise ValueError("coordinates must be fractions of the image size, not pixels")
        pixels = [value * side for value, side in zip(fractions, cycle((width, height)))]
        return [(pixels, class_name(number, names), False)]

    return Labels.from_rows(parse_lines(path, parse))


def label_folder(images: Path) -> Path:
    """The last `images` in the path, or else in the path that its links lead to, becomes `labels` or `labelTxt`."""
    for name, parts in product(("labels", "labelTxt"), (images.parts, images.resolve().parts)):
        if "images" in parts:
            last = len(parts) - 1 - parts[::-1].index("images")
            if (folder := Path(*parts[:last], name, *parts[last + 1 :])).is_dir():
                return folder
    return images


def images_of(labels: Path) -> Path | None:
    """The images of a folder such as val/labels or labels/val."""
    places = (labels.parent / "images", labels.parent.parent / "images" / labels.name)
    return next((images for images in places if images != labels == label_folder(images) and images.is_dir()), None)


def _listed_images(file: Path, root: Path, split: Split) -> list[Path]:
    """CVAT puts `data/` before each path, for the folder that the export is meant to be unpacked in."""
    images = []
    for line in (line.replace("\\", "/") for line in read_list(file)):
        places = [file.parent / line, root / line, Path(line), root / line.removeprefix("data/")]
        if found := next((place for place in places if place.is_file()), None):
            images.append(absolute(found))
        else:
            split.missing_images.append(Path(line))
    if not images:
        raise NoLabels(f"none of the images that {file} lists is there: {some(split.missing_images)}")
    return images


def read_sources(sources: Sequence[Path], description: Description) -> Split:
    """Read folders of images, or text files that list them. An image without a label file is background."""
    split, root = Split(f"{some(sources)} (YOLO-OBB, by {description.file.name})"), description.root
    images: list[Path] = []
    for source in sources:
        images += find_files(source) if source.is_dir() else _listed_images(source, root, split)
    if not images:
        raise NoLabels(f"{some(sources)} holds no images")
    named = name_images(list(dict.fromkeys(images)))
    folders = {parent: label_folder(parent) for parent in {image.parent for image in images}}
    lists = {root / f"{name}.txt" for name in SPLITS}
    files = sorted({path for folder in set(folders.values()) for path in label_files(folder)} - lists)
    by_place = {path_below(file, file.anchor): file for file in files}
    places = {image: folders[image.parent] / image.name for image in images}
    paired = {image: file for image, place in places.items() if (file := by_place.get(path_below(place, place.anchor)))}
    if not paired:
        wanted = "a labels/ folder beside the last images/ in their path"
        raise ValueError(f"{some(sources)}: {len(images)} images have no label files, which belong in {wanted}")
    if all("labelTxt" in file.parts for file in paired.values()):  # YOLOv5-OBB has DOTA's labels
        own = {name: paired[image] for name, image in named.items() if image in paired}
        return replace(split, source=f"{some(sources)} (DOTA's labels)").add(named, own, read_dota)
    from bwpdet.imagery.raster import Raster  # here, since `bwpdet evaluate` needs no GDAL for other labels

    for name, image in named.items():
        file = paired.get(image)
        objects = read_yolo_obb(file, description.names, *Raster(image).shape[1::-1]) if file else Labels.from_rows()
        split.scenes.append(Scene(name, image, objects, file))
    if all(source.is_dir() for source in sources):  # a list may choose among the images of a folder
        split.missing_images += sorted(set(files) - set(paired.values()))
    return split.drop_repeats()


def read_declared(description: Description, name: str) -> Split:
    root, entries = description.root, description.entries[name]
    sources = [_locate(root, entry) for entry in entries]
    if missing := [source for source in sources if not source.exists()]:
        declared = f"{description.file} declares {name}: {some(entries)}"
        raise NoLabels(f"{declared}, and {missing[0]} is not there; correct that entry or path:")
    return read_sources(sources, description)
