"""Average precision by DOTA's Task 1 protocol, on the labelled quadrilaterals."""

from collections.abc import Mapping
from itertools import chain, product
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from bwpdet.evaluate.polygons import Indices, overlapping_pairs
from bwpdet.types import Array, Detections, Labels
from numpy.typing import NDArray

THRESHOLDS = tuple(percent / 100 for percent in range(50, 100, 5))
SCORES = {"ap50": (0.5,), "ap75": (0.75,), "ap50_95": THRESHOLDS}  # each is the mean over its thresholds
MEANS = {key: f"m{key}" for key in SCORES}  # what their means over the classes are called
_NOTHING = Detections([], np.empty(0), np.empty((0, 4, 2)))


class Curve(NamedTuple):
    """Recall and precision after each detection, best score first."""

    recall: Array
    precision: Array
    scores: Array

    def average_precision(self, *, area: bool = False) -> float:
        """PASCAL VOC 2007's 11-point mean, or the area under the curve."""
        envelope = np.maximum.accumulate(np.append(self.precision, 0)[::-1])[::-1]
        if area:
            return float(np.diff(self.recall, prepend=0) @ envelope[:-1])
        # These are the official tool's levels to the last bit: a recall of exactly 0.3 misses 0.30000000000000004.
        return float(envelope[np.searchsorted(self.recall, np.arange(0, 1.1, 0.1))].mean())


Curves = dict[str, dict[float, Curve] | None]  # by class, then by threshold; None without ground truth


def _best_matches(found: Array, found_in: Indices, truth: Array, truth_in: Indices) -> tuple[Array, Indices]:
    """Each found outline's highest IoU with a true one of its image, or 0 if that is low, and that one's index."""
    i, j, iou = overlapping_pairs(found, found_in, truth, truth_in, min(THRESHOLDS))
    order = np.lexsort((j, -iou, i))
    best = order[np.diff(i[order], prepend=-1) != 0]
    overlaps, matches = np.zeros(len(found)), np.zeros(len(found), np.int64)
    overlaps[i[best]], matches[i[best]] = iou[best], j[best]
    return overlaps, matches


def _curves(overlaps: Array, matches: Indices, scores: Array, difficult: NDArray[np.bool_]) -> dict[float, Curve]:
    """The detections come best first."""
    curves = {}
    for threshold in THRESHOLDS:
        hit = overlaps > threshold
        counted = ~(hit & difficult[matches])  # finding a difficult object is neither right nor wrong
        places = np.flatnonzero(hit)
        first = np.full(len(difficult), len(hit))
        np.minimum.at(first, matches[places], places)
        found = (first[matches] == np.arange(len(hit)))[counted].cumsum()  # an object's first hit only
        curves[threshold] = Curve(found / (~difficult).sum(), found / np.arange(1, len(found) + 1), scores[counted])
    return curves


def precision_recall(detections: Mapping[str, Detections], labels: Mapping[str, Labels]) -> Curves:
    """The curves of every class that is labelled or detected, in labelled images. Tied scores keep their order."""
    images = {name: number for number, name in enumerate(labels)}
    names = list(chain.from_iterable(objects.names for objects in labels.values()))
    classes = {name: number for number, name in enumerate(sorted({*names, *detections}))}
    class_of = np.array([classes[name] for name in names], np.int64)
    image_of = np.repeat(np.arange(len(labels)), [len(objects) for objects in labels.values()])
    corners = np.concatenate([objects.corners for objects in labels.values()])
    difficult = np.concatenate([objects.difficult for objects in labels.values()])
    curves: Curves = dict.fromkeys(classes)
    for name, number in classes.items():
        own, found = class_of == number, detections.get(name, _NOTHING)
        if not difficult[own].all():
            found_in = np.array([images[image] for image in found.images], np.int64)
            overlaps, matches = _best_matches(found.corners, found_in, corners[own], image_of[own])
            ranking = np.argsort(-found.scores, kind="stable")
            curves[name] = _curves(overlaps[ranking], matches[ranking], found.scores[ranking], difficult[own])
    return curves


def summarize(curves: Curves, *, area: bool = False) -> dict[str, Any]:
    """`{"classes": {name: {"ap50": x, ...}}, "map50": x, ...}` for each of `SCORES`; None without ground truth."""
    classes: dict[str, dict[str, float | None]] = {name: dict.fromkeys(SCORES) for name in curves}
    for (name, curve), (key, thresholds) in product(curves.items(), SCORES.items()):
        if curve:
            classes[name][key] = fmean(curve[threshold].average_precision(area=area) for threshold in thresholds)
    summary: dict[str, Any] = {"classes": classes}
    for key, mean in MEANS.items():
        values = [value for scores in classes.values() if (value := scores[key]) is not None]
        summary[mean] = fmean(values) if values else None
    return summary
