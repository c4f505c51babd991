"""COCO's AP by exact IoU, on the test scenes and on bootstrap samples of them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from bwpdet.data.dataset import read_split
from torch import Tensor

import rotloss
from benchmarks.gwd_study.data import VIEWS
from benchmarks.gwd_study.results import METRICS, Scores
from rotloss.integrations.hotcoco import mean_average_precision

RESAMPLES = 200


def score(detections: Sequence[Sequence[Tensor]], split: Path, resamples: int = RESAMPLES) -> Scores:
    """``detections`` has the boxes, labels and scores of each image of the split, in the order of their names."""
    corners = (torch.from_numpy(scene.labels.corners) for scene in read_split(split).scenes)
    truths = [(rotloss.box_convert(c, "corners", "rotloss"), torch.zeros(len(c), dtype=torch.int64)) for c in corners]

    def points(images: Sequence[int]) -> dict[str, float]:
        shares = mean_average_precision([truths[i] for i in images], [detections[i] for i in images], class_count=1)
        return {metric: round(100 * shares[metric], 2) for metric in METRICS}

    views = np.arange(len(truths)).reshape(-1, VIEWS)  # the views of a scene are drawn together
    rng = np.random.default_rng(0)
    samples = [points(rng.choice(views, len(views)).ravel().tolist()) for _ in range(resamples)]
    return Scores(points(range(len(truths))), {metric: [sample[metric] for sample in samples] for metric in METRICS})
