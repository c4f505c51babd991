"""Finding files, reading them with errors that name the place, and writing them without harming what is there."""

import hashlib
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

IMAGE_SUFFIXES = (".bmp", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
PARTIAL = ".bwpdet-partial"  # no other program's file ends so
LOCK = ".bwpdet-lock"
MIB = 2**20
LABEL_LIMIT = 16 * MIB  # about 300,000 objects


def absolute(path: str | Path) -> Path:
    """The path from the root, without `..`. Links stay, since a dataset's layout is often made of them."""
    return Path(os.path.abspath(path))


def find_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The files below `folder` with one of `suffixes` in any case, sorted. Links are followed; dot files are not."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    found = []
    for parent, folders, names in os.walk(folder, onerror=lambda error: print(f"left out: {error}"), followlinks=True):
        here = Path(parent).resolve()  # a link to a folder above would never end
        folders[:] = [name for name in folders if name[0] != "." and not here.is_relative_to((here / name).resolve())]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() in suffixes)


def subfolders(folder: Path) -> list[Path]:
    """The folders directly in `folder`, sorted."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    return sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))


def subfolder(folder: Path, *names: str) -> Path | None:
    """The first of the lower-case `names` that is a folder in `folder`, in any case."""
    children = {path.name.lower(): path for path in subfolders(folder)}
    return next((children[name] for name in names if name in children), None)


def file_digest(path: Path) -> str:
    """The same for files with the same bytes, whatever their names, and for no others."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def clip(text: object, length: int = 120) -> str:
    """As much of a text as a message can quote."""
    return whole if len(whole := str(text)) <= length else f"{whole[:length]}..."


def some(names: Iterable[object]) -> str:
    """The first five different names, for a message."""
    different = list(dict.fromkeys(names))
    return ", ".join([*map(clip, different[:5]), *(["..."] if different[5:] else [])])


def read_bytes(path: str | Path, limit: int = LABEL_LIMIT) -> bytes:
    """A file's contents, unless it is larger than `limit`."""
    if (size := Path(path).stat().st_size) > limit:
        raise ValueError(f"{path} has {size / MIB:.1f} MiB, and the limit for such a file is {limit // MIB} MiB")
    return Path(path).read_bytes()


def read_text(path: str | Path, limit: int = LABEL_LIMIT) -> str:
    """The text of a UTF-8 file, without its byte-order mark."""
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from error


def parse_lines[T](path: str | Path, parse: Callable[[str], list[T]], limit: int = LABEL_LIMIT) -> list[T]:
    """Join what `parse` makes of each non-blank line. Its `ValueError` gains the file's name and the line number."""
    items: list[T] = []
    for number, line in enumerate(re.sub(r"\r\r?\n|\r", "\n", read_text(path, limit)).split("\n"), start=1):
        if text := line.strip():
            try:
                items += parse(text)
            except ValueError as error:
                raise ValueError(f"{path}, line {number}: {clip(error)}: {clip(text)!r}") from None
    return items


def read_list(path: Path) -> list[str]:
    """The non-blank lines of a file, without repeats."""
    return list(dict.fromkeys(parse_lines(path, lambda line: [line], 256 * MIB)))


def parse_numbers(fields: Sequence[str | float]) -> list[float]:
    """The fields as finite numbers."""
    numbers = list(map(float, fields))
    if not math.isfinite(sum(numbers)):
        raise ValueError("numbers must be finite")
    return numbers


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole and on disk."""
    partial = path.with_name(path.name + PARTIAL)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:  # a full disk comes without a name
        raise OSError(f"{path} cannot be written: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands from writing `folder`. The system releases the lock when the process dies."""
    from filelock import FileLock, Timeout  # here, since it imports asyncio, which would slow `bwpdet evaluate`

    try:
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise ValueError(f"another run is writing {folder}") from None
    with held:
        yield


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Replace a text file in one step."""
    with write_atomically(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)
