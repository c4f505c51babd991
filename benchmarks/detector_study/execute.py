"""Measures what has no score yet."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

from bwpdet.data.dataset import read_split
from bwpdet.types import Objects
from filelock import FileLock, Timeout

from benchmarks.detector_study import results
from benchmarks.detector_study.crowds import Noise, is_crowded, merge_candidates
from benchmarks.detector_study.data import class_names, read_scenes
from benchmarks.detector_study.models import FUSION, NMS, SHARPER, Model
from benchmarks.detector_study.results import Row
from benchmarks.detector_study.score import score, true_objects
from benchmarks.detector_study.workshop import Workshop


def _measure_model(model: Model, workshop: Workshop) -> Iterator[Row]:
    data = workshop.data(model.data)
    classes = class_names(data)
    for split, methods in model.methods.items():
        truth = [true_objects(scene, classes) for scene in read_scenes(data, split)]
        found = {method: workshop.detections(model, split, method) for method in methods}
        yield score(model.name, split, found, truth, len(classes))
        if (model.data, split) == ("hrsc", "test") and FUSION in methods:
            crowded = [is_crowded(objects) for objects in truth]
            found = {method: list(compress(objects, crowded)) for method, objects in found.items()}
            yield score(model.name, "crowded", found, list(compress(truth, crowded)), len(classes))


def _one_class(images: Sequence[Objects]) -> list[Objects]:
    return [objects._replace(classes=0 * objects.classes) for objects in images]


def _measure_noise(noise: Noise, workshop: Workshop) -> Iterator[Row]:
    """All of DOTA's classes are scored as one, so that each object counts alike and the crowds decide."""
    scenes = read_split(workshop.sources / "dota", with_images=False).scenes
    classes = sorted({name for scene in scenes for name in scene.labels.names})
    truth = [true_objects(scene, classes) for scene in scenes]
    found = {method: _one_class(merge_candidates(truth, noise, method)) for method in (NMS, FUSION, *SHARPER)}
    yield score(noise.name, "test", found, _one_class(truth), class_count=1)


def execute(subjects: Sequence[Model | Noise], workshop: Workshop, scores: Path) -> None:
    """What another process has taken is left to it."""
    for subject in subjects:
        with suppress(Timeout), FileLock(workshop.work / "claims" / subject.name, blocking=False):
            if all(name != subject.name for name, _ in results.read(scores)):
                rows = (
                    _measure_model(subject, workshop)
                    if isinstance(subject, Model)
                    else _measure_noise(subject, workshop)
                )
                results.append(scores, rows)
