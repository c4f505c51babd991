"""Average precision by DOTA's Task 1 protocol, on the labelled quadrilaterals."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from bwpdet.labels import Array, Labels
from bwpdet.task1 import Detections

THRESHOLDS = {"ap50": 0.5, "ap75": 0.75}
_NOTHING = Detections([], np.empty(0), np.empty((0, 4, 2)))


class Curve(NamedTuple):
    """Recall and precision after each detection, best score first."""

    recall: Array
    precision: Array

    def average_precision(self, *, area: bool = False) -> float:
        """PASCAL VOC 2007's 11-point mean, or the area under the curve."""
        envelope = np.maximum.accumulate(np.append(self.precision, 0)[::-1])[::-1]
        if area:
            return float(np.diff(self.recall, prepend=0) @ envelope[:-1])
        # These are the official tool's levels to the last bit: a recall of exactly 0.3 misses 0.30000000000000004.
        return float(envelope[np.searchsorted(self.recall, np.arange(0, 1.1, 0.1))].mean())


Curves = dict[str, dict[str, Curve] | None]  # by class, then by key of THRESHOLDS; None without ground truth


def _polygons(corners: Array) -> NDArray[np.object_]:
    polygons = np.asarray(shapely.polygons(corners))
    crossed = ~shapely.is_valid(polygons)
    polygons[crossed] = shapely.convex_hull(polygons[crossed])
    return polygons


def _best_matches(found: Array, truth: Array) -> tuple[Array, NDArray[np.int64]]:
    """For each quadrilateral in `found`, its highest IoU with one in `truth` and that one's index.

    An IoU that cannot pass the lowest threshold is given as 0.
    """
    first, second = _polygons(found), _polygons(truth)
    i, j = shapely.STRtree(second).query(first)
    areas = np.stack([shapely.area(first)[i], shapely.area(second)[j]])
    high = np.minimum(found.max(axis=1)[i], truth.max(axis=1)[j])
    low = np.maximum(found.min(axis=1)[i], truth.min(axis=1)[j])
    most, total = np.minimum((high - low).prod(axis=1), areas.min(axis=0)), areas.sum(axis=0)
    possible = most > 0.99 * min(THRESHOLDS.values()) * (total - most)
    i, j, total = i[possible], j[possible], total[possible]
    shared = shapely.area(shapely.intersection(first[i], second[j]))
    iou = shared / (total - shared)
    order = np.lexsort((j, -iou, i))
    best = order[np.unique(i[order], return_index=True)[1]]
    overlaps, matches = np.zeros(len(found)), np.zeros(len(found), np.int64)
    overlaps[i[best]], matches[i[best]] = iou[best], j[best]
    return overlaps, matches


def _class_curves(
    detections: Detections, truth: Mapping[str, tuple[Array, NDArray[np.bool_]]]
) -> dict[str, Curve] | None:
    positives = sum(int((~difficult).sum()) for _, difficult in truth.values())
    if not positives:
        return None
    rows = defaultdict(list)
    for row, image in enumerate(detections.images):
        rows[image].append(row)
    count = len(detections.scores)
    overlaps, matches, on_difficult = np.zeros(count), np.zeros(count, np.int64), np.zeros(count, bool)
    offset = 0
    for image, (corners, difficult) in truth.items():
        if own := rows.get(image):
            overlaps[own], local = _best_matches(detections.corners[own], corners)
            matches[own], on_difficult[own] = local + offset, difficult[local]
        offset += len(corners)

    ranking = np.argsort(-detections.scores, kind="stable")
    curves = {}
    for key, threshold in THRESHOLDS.items():
        hit = overlaps > threshold
        counted = ranking[~(hit & on_difficult)[ranking]]  # finding a difficult object is neither right nor wrong
        places = np.flatnonzero(hit[counted])
        correct = np.zeros(len(counted))
        correct[places[np.unique(matches[counted[places]], return_index=True)[1]]] = 1  # an object's first hit only
        found = correct.cumsum()
        curves[key] = Curve(found / positives, found / np.arange(1, len(found) + 1))
    return curves


def precision_recall(detections: Mapping[str, Detections], labels: Mapping[str, Labels]) -> Curves:
    """The curves of every class that is labelled or detected. Tied scores keep their order."""
    for name, found in detections.items():
        if unknown := sorted(set(found.images) - labels.keys()):
            raise ValueError(f"{name!r} is detected in {len(unknown)} images without labels, such as {unknown[0]!r}")
    truth: dict[str, dict[str, tuple[Array, NDArray[np.bool_]]]] = defaultdict(dict)
    for image, objects in labels.items():
        names = np.array(objects.names, object)
        for name in set(objects.names):
            truth[name][image] = objects.corners[names == name], objects.difficult[names == name]
    return {name: _class_curves(detections.get(name, _NOTHING), truth[name]) for name in sorted({*truth, *detections})}


def summarize(curves: Curves, *, area: bool = False) -> dict[str, Any]:
    """`{"classes": {name: {"ap50": x, "ap75": x}}, "map50": x, "map75": x}`; None where there is no ground truth."""
    classes = {
        name: {key: curve[key].average_precision(area=area) if curve else None for key in THRESHOLDS}
        for name, curve in curves.items()
    }
    summary: dict[str, Any] = {"classes": classes}
    for key in THRESHOLDS:
        values = [value for scores in classes.values() if (value := scores[key]) is not None]
        summary[f"m{key}"] = sum(values) / len(values) if values else None
    return summary
