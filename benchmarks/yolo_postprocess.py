"""Time everything that YOLO11's predict does after the network, with the stock NMS and with our fusion.

    python -m benchmarks.yolo_postprocess

The output of a 1024-pixel image with 15 classes is filled with generated candidates, ten to an object.
"""

import statistics
import time
from typing import Any

import benchmarks.offline  # noqa: F401

import numpy as np
import torch
import ultralytics
from torch import Tensor

from benchmarks.scenes import detections
from rotloss.integrations.ultralytics import YOLO

SIDE, ANCHORS, CLASSES = 1024, 21504, 15


def output(candidates: int) -> Tensor:
    """Rows of centre, sides, class scores and angle, with a column for each anchor."""
    boxes, scores = detections(candidates)
    boxes[:, :4] *= SIDE / boxes[:, :2].max()
    rows = torch.zeros(ANCHORS, 4 + CLASSES + 1)
    rows[:candidates, :4], rows[:candidates, -1], rows[:candidates, 4] = boxes[:, :4], boxes[:, 4], 0.3 + 0.7 * scores
    return rows.T.contiguous()[None]


def milliseconds(library: Any, predictions: Tensor) -> float:
    """The median CPU time of the predictor's ``postprocess`` on one thread."""
    image = np.zeros((SIDE, SIDE, 3), np.uint8)
    model = library("yolo11n-obb.yaml")
    model.model.names = {index: str(index) for index in range(CLASSES)}
    model.predict(image, imgsz=64, device="cpu", verbose=False)
    torch.set_num_threads(1)
    pixels, times = torch.empty(1, 3, SIDE, SIDE), []
    for _ in range(7):
        started = time.process_time()
        model.predictor.postprocess(predictions, pixels, [image])
        times.append(1000 * (time.process_time() - started))
    return statistics.median(times)


if __name__ == "__main__":
    for count in (300, 1000, 3000):
        stock, ours = (milliseconds(library, output(count)) for library in (ultralytics.YOLO, YOLO))
        print(f"{count:6} candidates: stock {stock:8.1f} ms, rotloss {ours:5.2f} ms, {stock / ours:.0f}x")
