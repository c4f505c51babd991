"""Crowded scenes, where fusion could pull a box towards its neighbour."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from bwpdet.types import Objects

import rotloss
from benchmarks.detector_study.models import NMS, Method
from benchmarks.detector_study.sharpening import sharpened

_GAP = 0.5  # of an object's short side
_CANDIDATES = 10  # for each object, as many as the anchors that Ultralytics' assigner gives it
_IOU_THRESHOLD = 0.5


def _neighbours(truth: Objects) -> torch.Tensor:
    """``(N, N)``: whether the second object has the first one's class, and lies within a small gap of it."""
    grown = truth.boxes.clone()
    grown[:, 2:4] += 2 * _GAP * grown[:, 2:4].amin(dim=1, keepdim=True)
    near = (rotloss.box_iou(grown, truth.boxes) > 0) & (truth.classes[:, None] == truth.classes)
    return near.fill_diagonal_(False)


def is_crowded(truth: Objects) -> bool:
    """Whether at least half of an image's objects have a close neighbour, as moored ships do."""
    return bool(_neighbours(truth).any(dim=1).float().mean() >= 0.5)


class Noise(NamedTuple):
    """The errors of a made-up detector, as standard deviations in units of the object's sides."""

    name: str  # the key of its scores
    title: str
    shared: float  # by all candidates of an object, so that no average can remove it
    own: float
    straying: float = 0.0  # the share of candidates that slide up to half way to a close neighbour
    knows_overlap: bool = False  # whether a candidate's score is its true IoU, so that NMS picks the best


NOISES = [
    Noise("noise-independent", "Independent errors", shared=0.0, own=0.06),
    Noise("noise-shared", "Mostly shared errors", shared=0.06, own=0.02),
    Noise("noise-strays", "The same, and 3 in 10 stray towards a neighbour", shared=0.06, own=0.02, straying=0.3),
    Noise("noise-only-strays", "Exact but for those strays", shared=0.0, own=0.0, straying=0.3),
    Noise(
        "noise-known-overlap",
        "Shared errors and strays, scored by true IoU",
        shared=0.06,
        own=0.02,
        straying=0.3,
        knows_overlap=True,
    ),
]


def _disturb(boxes: torch.Tensor, deviation: float, generator: torch.Generator) -> torch.Tensor:
    """Move each box along its own sides, resize it, and turn it so that its ends move about as far."""
    x, y, w, h, angle = boxes.unbind(dim=1)
    along, across, longer, wider, turn = deviation * torch.randn(5, len(boxes), generator=generator)
    x = x + along * w * angle.cos() - across * h * angle.sin()
    y = y + along * w * angle.sin() + across * h * angle.cos()
    angle = angle + turn * torch.minimum(w / h, h / w) * math.pi / 2
    return torch.stack([x, y, w * longer.exp(), h * wider.exp(), angle], dim=1)


def make_candidates(truth: Objects, noise: Noise, generator: torch.Generator) -> Objects:
    """Several boxes for each object. A stray scores lower the further it slides, down to half."""
    owner = torch.arange(len(truth.boxes)).repeat_interleave(_CANDIDATES)
    boxes = _disturb(_disturb(truth.boxes, noise.shared, generator)[owner], noise.own, generator)
    near = _neighbours(truth)
    nearest = torch.cdist(truth.boxes[:, :2], truth.boxes[:, :2]).masked_fill(~near, math.inf).argmin(dim=1)
    strays = near.any(dim=1)[owner] & (torch.rand(len(owner), generator=generator) < noise.straying)
    slide = strays * torch.rand(len(owner), generator=generator) / 2
    boxes[:, :2] += slide[:, None] * (truth.boxes[nearest, :2] - truth.boxes[:, :2])[owner]
    scores = (0.5 + torch.rand(len(owner), generator=generator) / 2) * (1 - slide)
    if noise.knows_overlap:
        scores = rotloss.box_iou(boxes, truth.boxes[owner], aligned=True)
    return Objects(boxes, scores, truth.classes[owner])


def merge_candidates(scenes: Sequence[Objects], noise: Noise, method: Method) -> list[Objects]:
    """Made-up detections for each scene. Every method is given the same candidates."""
    generator = torch.Generator().manual_seed(0)
    found = []
    for truth in scenes:
        boxes, scores, classes = make_candidates(truth, noise, generator)
        if method == NMS:
            keep = rotloss.nms(boxes, scores, _IOU_THRESHOLD, classes)
            boxes, scores = boxes[keep], scores[keep]
        else:
            with sharpened(method.power):
                boxes, scores, keep = rotloss.fuse(boxes, scores, _IOU_THRESHOLD, classes)
        found.append(Objects(boxes, scores, classes[keep]))
    return found
