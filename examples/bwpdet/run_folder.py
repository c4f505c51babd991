"""A run's folder, which one process at a time may write."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bwpdet.checkpoint import CHECKPOINT_NAME, Checkpoint
from bwpdet.files import PARTIAL

SCENES, CACHE, VAL_LIST = "scenes", "cache", "val.txt"
_LOCK, _MARK = ".lock", ".run"  # the mark says that the files beside it were written by a run
_BEFORE_AN_EPOCH = {
    _MARK,
    SCENES,
    CACHE,
    *(name + end for name in (CHECKPOINT_NAME, VAL_LIST) for end in ("", PARTIAL)),
}


def check_free(folder: Path) -> None:
    """Refuse a folder unless it is new, empty, or holds only what a run leaves before it has finished an epoch."""
    names = {path.name for path in folder.iterdir()} - {_LOCK} if folder.exists() else set()
    ours = _MARK in names and names <= _BEFORE_AN_EPOCH
    if names and not (ours and (CHECKPOINT_NAME not in names or not Checkpoint.load(folder / CHECKPOINT_NAME).history)):
        advice = "--resume it, or choose" if CHECKPOINT_NAME in names else "choose"
        raise ValueError(f"{folder} is not empty and will not be overwritten; {advice} another --out")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out. The system releases the lock when the process dies."""
    try:
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise ValueError(f"another run is writing {folder}") from None
    with held:
        yield


def _next_folder() -> Path:
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (folder := Path("runs", f"train-{number}")).mkdir(parents=True)
            break
    return folder


@contextmanager
def claimed(folder: Path | None) -> Iterator[Path]:
    """Take `folder`, by default the first free `runs/train-N`, for a new run."""
    folder = folder or _next_folder()
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        check_free(folder)
        (folder / _MARK).touch()
        (folder / CHECKPOINT_NAME).unlink(missing_ok=True)
        shutil.rmtree(folder / CACHE, ignore_errors=True)
        yield folder
