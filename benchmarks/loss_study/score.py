"""COCO's mAP with exact IoU, by hotcoco, which shares no code with the losses under study."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from bwpdet.data.dataset import read_split
from bwpdet.imagery.read import read_image
from bwpdet.types import Image, Objects

import rotloss
from rotloss.integrations.hotcoco import mean_average_precision

LOWEST_SCORE = 0.01
_COUNTED = 100  # detections of a class in an image, as in COCO and in the published scores
Detect = Callable[[Image], Objects]


def score(detect: Detect, classes: Sequence[str], split: Path) -> dict[str, float]:
    """mAP50, mAP75 and mAP50-95 over the scenes of one split."""
    truths, found = [], []
    for scene in read_split(split).scenes:
        boxes = rotloss.box_convert(torch.from_numpy(scene.labels.corners), "corners", "rotloss")
        truths.append((boxes, torch.tensor([classes.index(name) for name in scene.labels.names])))
        objects = detect(read_image(scene.image))
        found.append((objects.boxes, objects.classes, objects.scores))
    results = mean_average_precision(truths, found, len(classes), max_detections=_COUNTED)
    return {name: round(results[key], 5) for name, key in (("map50", "AP50"), ("map75", "AP75"), ("map", "AP"))}
