"""Carries out the runs that have no score yet."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from benchmarks.loss_study import bwp, plan, results, yolo
from benchmarks.loss_study.data import prepare
from benchmarks.loss_study.runs import Run
from benchmarks.loss_study.score import score

_HOSTS = {"yolo": yolo, "yolo-whole": yolo, "yolo26n": yolo, "bwp": bwp}


@contextmanager
def building(folder: Path, *, resumes_from: str | None = None) -> Iterator[Path]:
    """A draft that takes the folder's name when it is complete, so that a killed study leaves nothing half done.

    An earlier draft is removed, unless it holds the file that the work ``resumes_from``.
    """
    draft = folder.with_name(f"{folder.name}.draft")
    if resumes_from is None or not (draft / resumes_from).exists():
        shutil.rmtree(draft, ignore_errors=True)
    yield draft
    draft.rename(folder)


def _trained(run: Run, data: Path, work: Path) -> Path:
    folder = work / "runs" / run.name
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            base = _trained(plan.base(run.host, run.data), data, work) if run.fine_tunes else folder
            with building(folder) as draft:
                _HOSTS[run.host].train(run, data, base, draft)
    return folder


def _measure(run: Run, sources: Path, work: Path) -> results.Scores:
    data = work / "data" / run.data
    with FileLock(f"{data}.lock"):
        if not data.exists():
            with building(data) as draft:
                prepare(run.data, sources, draft)
    started = time.process_time()
    detect, classes = _HOSTS[run.host].load(run, _trained(run, data, work))
    scores = score(detect, classes, data / "dota" / ("test" if run.stage == "confirm" else "dev"))
    return scores | {"cpu_seconds": round(time.process_time() - started)}


def execute(runs: Sequence[Run], sources: Path, work: Path, scores: Path) -> None:
    """Each run takes one thread. A run that another process has taken is left to it."""
    torch.set_num_threads(1)
    for run in runs:
        with suppress(Timeout), FileLock(work / "claims" / run.name, blocking=False):
            if run not in results.read(scores):
                results.append(scores, run, _measure(run, sources, work))
