"""Finding files, and writing them without harming what is there."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files below `folder` with one of `suffixes` in any case, sorted. Links are followed; dot files are not."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() in suffixes)


def by_name(paths: Iterable[Path], root: Path | None = None) -> dict[str, Path]:
    """Key files by their stem or, given `root`, by their path below it without the suffix."""
    named: dict[str, Path] = {}
    for path in paths:
        name = path.relative_to(root).with_suffix("").as_posix() if root else path.stem
        if named.setdefault(name, path) != path:
            raise ValueError(f"{named[name]} and {path} would both be called {name!r}; rename or remove one")
    return named


def make_empty_folder(folder: Path) -> None:
    """Create an output folder, and refuse one that holds anything."""
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise ValueError(f"{folder} is not empty and will not be overwritten; choose another --out")


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole and on disk."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
