"""A YOLO dataset's description: `data.yaml`, or the `classes.txt` that labelling tools write."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from bwpdet.datasets.split import SPLITS
from bwpdet.files import absolute
from bwpdet.text import MIB, clip, parse_lines, read_text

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
        """Where the entries lie: the first reading of `path:` that holds the most of them.

        Ultralytics reads it from the working folder and then from its datasets folder. The file's own folder comes
        last, as a dataset that has been moved keeps its old `path:`.
        """
        here = self.file.parent
        roots = [base / self.path for base in (here, Path(), Path("datasets"))] if self.path else []
        entries = [entry for split in self.entries.values() for entry in split]
        return absolute(max([*roots, here], key=lambda root: sum(locate(root, entry).exists() for entry in entries)))


def locate(root: Path, entry: str) -> Path:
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
        contents = (
            {key.lower(): value for key, value in loaded.items() if value not in _NULLS}
            if isinstance(loaded, dict)
            else {}
        )
        declared = {split: key for split, keys in SPLITS.items() for key in reversed(keys) if contents.get(key)}
        if "names" not in contents and not ("nc" in contents and declared):
            return None
        entries = {split: _texts(key, contents[key]) for split, key in declared.items()}
        path = " ".join(_texts("path", contents.get("path", []))).replace("\\", "/")
        return Description(absolute(file), _names(contents), entries, path)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ValueError(f"{file}: {clip(error, 500)}") from error


def find_yaml(folder: Path) -> Description | None:
    """`data.yaml` and a file named after its folder come before others."""
    files = [path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES]
    for file in sorted(files, key=lambda path: (path.stem not in ("data", folder.name), path)):
        if description := read_description(file):
            return description
    return None


def _find_class_list(folder: Path) -> Description | None:
    """Label Studio writes `classes.txt` beside `labels/`, and other tools in it."""
    for file in (folder / "classes.txt", folder / "labels/classes.txt"):
        if file.is_file() and (names := parse_lines(file, lambda line: [line], MIB)):
            return Description(file, dict(enumerate(names)))
    return None


def find_description(split: Path) -> Description | None:
    """The nearest of either kind, in a split's folder or the two above it."""
    found = (find(folder) for folder in (split, *split.parents[:2]) for find in (find_yaml, _find_class_list))
    return next(filter(None, found), None)
