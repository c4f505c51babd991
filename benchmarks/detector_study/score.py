"""From the detections of several methods to a row of scores, with paired intervals."""

from collections.abc import Mapping, Sequence

import torch
from bwpdet.types import Objects, Scene

import rotloss
from benchmarks.detector_study.bootstrap import ELEVEN_POINT_50, estimate, resample, resampled_map
from benchmarks.detector_study.models import FUSION, NMS, NMS_FREE, SHARPER, TURNS, TURNS_BY_NMS, Method
from benchmarks.detector_study.results import Row, gain_name
from rotloss.integrations.hotcoco import mean_average_precision

Found = Mapping[Method, Sequence[Objects]]  # for each image


def true_objects(scene: Scene, classes: Sequence[str]) -> Objects:
    """A scene's labels, as detections with a score of 1."""
    boxes = rotloss.box_convert(torch.from_numpy(scene.labels.corners), "corners", "rotloss").float()
    numbers = torch.tensor([classes.index(name) for name in scene.labels.names], dtype=torch.long)
    return Objects(boxes, torch.ones(len(boxes)), numbers)


def _scores(found: Sequence[Objects], truth: Sequence[Objects], class_count: int) -> dict[str, float]:
    scores = mean_average_precision(
        [(objects.boxes, objects.classes) for objects in truth],
        [(objects.boxes, objects.classes, objects.scores) for objects in found],
        class_count,
    )
    return {measure: round(scores[measure], 5) for measure in ("AP50", "AP75", "AP")}


def score(name: str, split: str, found: Found, truth: Sequence[Objects], class_count: int) -> Row:
    """Every method is compared with one pass of NMS, and fusion with its nearest rivals too."""
    counts = resample(len(truth))
    resampled = {method: resampled_map(objects, truth, counts) for method, objects in found.items()}
    pairs = [*((NMS, method) for method in found if method != NMS), (TURNS_BY_NMS, TURNS), (NMS_FREE, FUSION)]
    pairs += [(FUSION, sharper) for sharper in SHARPER]
    return Row(
        name,
        split,
        images=len(truth),
        scores={method.name: _scores(objects, truth, class_count) for method, objects in found.items()},
        gains={
            gain_name(before, after): estimate(resampled[after] - resampled[before])
            for before, after in pairs
            if before in found and after in found
        },
        eleven_point={
            method.name: estimate(resampled_map(objects, truth, counts, ELEVEN_POINT_50))
            for method, objects in found.items()
        },
    )
