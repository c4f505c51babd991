"""COCO's mAP on resamples of the images, for paired intervals.

Detections are matched once. A resample then only changes how often each image counts, so a thousand of them cost
about as much as scoring a few times.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from bwpdet.types import Array, Objects
from numpy.typing import NDArray

import rotloss

RESAMPLES = 2000


class Measure(NamedTuple):
    """A kind of mAP: the mean of the best precision at or beyond each recall, over thresholds of IoU."""

    thresholds: Array
    recalls: Array


COCO = Measure(np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101))
ELEVEN_POINT_50 = Measure(np.array([0.5]), np.arange(0, 1.1, 0.1))


class Estimate(NamedTuple):
    """A figure, and its 95% interval."""

    value: float
    low: float
    high: float

    def in_points(self, sign: str = "+") -> str:
        """As in ``+1.2 [0.5, 1.9]``."""
        value, low, high = (round(100 * number, 1) + 0 for number in self)  # adding 0 turns -0.0 into 0.0
        return f"{value:{sign}.1f} [{low:.1f}, {high:.1f}]"


def resample(images: int) -> Array:
    """How often each image is drawn, in a row for each resample. The first row is the images as they are."""
    drawn = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), RESAMPLES)
    return np.vstack([np.ones(images), drawn])


def _hits(found: Objects, truth: Objects, thresholds: Array) -> NDArray[np.bool_]:
    """``(detections, thresholds)``. Best score first, each detection takes the free object that it overlaps most."""
    same_class = found.classes[:, None] == truth.classes
    overlaps = (rotloss.box_iou(found.boxes.double(), truth.boxes.double()) * same_class).numpy()
    hits = np.zeros((len(found.scores), len(thresholds)), bool)
    free = np.ones((len(thresholds), len(truth.boxes)), bool)
    ranking = np.argsort(-found.scores.numpy(), kind="stable")
    for row in ranking[(overlaps[ranking] >= thresholds[0]).any(axis=1)]:
        open_overlaps = overlaps[row] * free
        hits[row] = open_overlaps.max(axis=1) >= thresholds
        free[hits[row], open_overlaps.argmax(axis=1)[hits[row]]] = False
    return hits


def _average_precision(found: Array, reported: Array, objects: Array, recalls: Array) -> Array:
    """For each resample, from the running counts of objects found and of detections, taken at each hit."""
    precision = np.pad(found / reported.clip(min=1), [(0, 0), (0, 1)])  # 0 at a recall that is never reached
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    recall = torch.from_numpy(found / objects.clip(min=1)[:, None])
    places = torch.searchsorted(recall, torch.from_numpy(recalls).repeat(len(recall), 1)).numpy()
    return np.asarray(np.take_along_axis(envelope, places, axis=1).mean(axis=1))


def resampled_map(found: Sequence[Objects], truth: Sequence[Objects], counts: Array, measure: Measure = COCO) -> Array:
    """The mAP for each row of ``counts``. A class that a resample does not hold is left out of its mean."""
    hits = np.concatenate([_hits(*image, measure.thresholds) for image in zip(found, truth, strict=True)])
    images = np.repeat(np.arange(len(found)), [len(objects.scores) for objects in found])
    classes = torch.cat([objects.classes for objects in found]).numpy()
    ranking = np.argsort(-torch.cat([objects.scores for objects in found]).numpy(), kind="stable")
    total, classes_present = np.zeros(len(counts)), np.zeros(len(counts))
    for label in torch.cat([objects.classes for objects in truth]).unique().tolist():
        object_counts = counts @ [int((objects.classes == label).sum()) for objects in truth]
        rows = ranking[classes[ranking] == label]
        weights = counts[:, images[rows]]
        reported = weights.cumsum(axis=1)
        for hit in hits[rows].T:
            running = np.ascontiguousarray(weights[:, hit].cumsum(axis=1))
            total += _average_precision(running, reported[:, hit], object_counts, measure.recalls)
        classes_present += object_counts > 0
    return total / classes_present / len(measure.thresholds)


def estimate(values: Array) -> Estimate:
    """From a value for each row of ``resample``, such as the difference of two results of ``resampled_map``."""
    own, *resampled = values
    return Estimate(*(round(float(value), 5) for value in (own, *np.percentile(resampled, [2.5, 97.5]))))
