"""A run's folder, which one process at a time may write, and in which a run replaces only what is its own.

A checkpoint may be resumed anywhere. So what a run removes is named after this program, and a file with a common
name is replaced only once it is known to be the run's.
"""

import itertools
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bwpdet.files import LOCK, PARTIAL, locked
from bwpdet.train.checkpoint import CHECKPOINT_NAME, Checkpoint

SCENES, CACHE, VAL_LIST, METRICS, CURVES = "scenes", "bwpdet-cache", "val.txt", "metrics.jsonl", "curves.png"
_MARK = ".bwpdet-run"  # says that a run made the folder that it lies in
_BEFORE_AN_EPOCH = {_MARK, SCENES, CACHE, CHECKPOINT_NAME, CHECKPOINT_NAME + PARTIAL, VAL_LIST, VAL_LIST + PARTIAL}


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()} - {LOCK} if folder.exists() else set()


def _holds_only_a_false_start(folder: Path) -> bool:
    """Whether all in the folder was left by a run that had not finished an epoch."""
    names, scenes = _names(folder), _names(folder / SCENES)
    if _MARK not in names or not names <= _BEFORE_AN_EPOCH or (scenes and _MARK not in scenes):
        return False
    return CHECKPOINT_NAME not in names or not Checkpoint.load(folder / CHECKPOINT_NAME).history


def check_free(folder: Path) -> None:
    """Refuse a folder unless it is new, empty, or holds only what a run leaves before it has finished an epoch."""
    if (names := _names(folder)) and not _holds_only_a_false_start(folder):
        advice = "--resume it, or choose" if CHECKPOINT_NAME in names else "choose"
        raise ValueError(f"{folder} is not empty and will not be overwritten; {advice} another --out")


def adopt(folder: Path, history: Sequence[Mapping[str, Any]]) -> None:
    """Take the folder of a checkpoint with this history, unless going on would overwrite a file of someone else's."""
    names, own = _names(folder), set()
    if METRICS in names and history:
        first = json.dumps(history[0]).encode()  # which holds the epoch's times, so that no other run has the same
        with (folder / METRICS).open("rb") as file:
            if file.readline(len(first) + 2).rstrip() == first:
                own = {METRICS, CURVES} if names & {_MARK, VAL_LIST} else {METRICS}
    if others := sorted(names & {METRICS, CURVES} - own):
        raise ValueError(
            f"this run did not write {' and '.join(others)} in {folder.absolute()}, and will not overwrite that; "
            f"move {CHECKPOINT_NAME} to a folder of its own, and --resume it there"
        )
    (folder / _MARK).touch()


def empty_scenes_folder(folder: Path) -> Path:
    """Make the place for the generated scenes in a folder that was `claimed`."""
    scenes = folder / SCENES
    if scenes.exists():
        shutil.rmtree(scenes)
    scenes.mkdir()
    (scenes / _MARK).touch()
    return scenes


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Lock the folder while a run lasts, and remove the run's cache afterwards."""
    with locked(folder):
        try:
            yield
        finally:
            shutil.rmtree(folder / CACHE, ignore_errors=True)


@contextmanager
def claimed(folder: Path | None) -> Iterator[Path]:
    """Take `folder`, by default the first free `runs/train-N`, for a new run."""
    numbers = itertools.count(1)
    while folder is None:
        with suppress(FileExistsError):
            (free := Path("runs", f"train-{next(numbers)}")).mkdir(parents=True)
            folder = free
    folder.mkdir(parents=True, exist_ok=True)
    with held(folder):
        check_free(folder)
        (folder / _MARK).touch()
        (folder / CHECKPOINT_NAME).unlink(missing_ok=True)
        yield folder
