"""COCO's mAP with exact IoU, by hotcoco, which shares no code with the losses under study."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from bwpdet.datasets import read_split
from bwpdet.images import Image, read_image
from bwpdet.inference import Objects
from hotcoco import COCO, COCOeval

import rotloss

LOWEST_SCORE = 0.01
Detect = Callable[[Image], Objects]


def score(detect: Detect, classes: Sequence[str], split: Path) -> dict[str, float]:
    """mAP50, mAP75 and mAP50-95 over the scenes of one split."""
    scenes = read_split(split).scenes
    truth, found = [], []
    for index, scene in enumerate(scenes):
        boxes = rotloss.box_convert(torch.from_numpy(scene.labels.corners), "corners", "rotloss").tolist()
        for box, name in zip(boxes, scene.labels.names, strict=True):
            truth.append({"image_id": index, "category_id": classes.index(name), "obb": box, "area": box[2] * box[3]})
        for box, confidence, label in zip(*(part.tolist() for part in detect(read_image(scene.image))), strict=True):
            found.append({"image_id": index, "category_id": int(label), "obb": box, "score": confidence})
    labels = COCO(
        {
            "images": [{"id": index} for index in range(len(scenes))],
            "categories": [{"id": index, "name": name} for index, name in enumerate(classes)],
            "annotations": [{"id": number, **row} for number, row in enumerate(truth, 1)],
        }
    )
    evaluation = COCOeval(labels, labels.load_res(found), "obb")
    evaluation.run()
    results = evaluation.get_results()
    return {name: round(results[key], 5) for name, key in (("map50", "AP50"), ("map75", "AP75"), ("map", "AP"))}
