"""Overlap, suppression and fusion, computed by their twins."""

from torch import Tensor

from .. import _clusters, _formulas, _inputs, _options
from .._ops.loss import evaluate
from .._twins import fusion, sets

__all__ = ["box_iou", "fuse", "jiou", "nms", "points_in_boxes"]


def jiou(a: Tensor, b: Tensor, *, n: int | None = None, center_weight: float = 1.0) -> Tensor:
    """:func:`rotloss.jiou` in plain PyTorch."""
    return evaluate(_formulas.jiou(n, center_weight, score=True), a, b, names=("a", "b"), by_twin=True)


def box_iou(a: Tensor, b: Tensor, *, aligned: bool = False, mode: str = "iou") -> Tensor:
    """:func:`rotloss.box_iou` in plain PyTorch."""
    formula = _formulas.formula("overlap", mode=mode)
    if _options.flag("aligned", aligned):
        return evaluate(formula, a, b, names=("a", "b"), by_twin=True)
    return sets.all_pairs(formula, *_inputs.pairwise(a, b))


def points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """:func:`rotloss.points_in_boxes` in plain PyTorch."""
    points, boxes = _inputs.pairwise(points, boxes, ("points", "boxes"), (2, 5))
    return sets.all_pairs(_formulas.INSIDE, points.detach(), boxes.detach())


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None) -> Tensor:
    """:func:`rotloss.nms` in plain PyTorch."""
    return sets.suppress(_formulas.IOU, *_inputs.detections(boxes, scores, iou_threshold, labels)).keep


def fuse(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    labels: Tensor | None = None,
    *,
    views: Tensor | None = None,
    view_count: int = 1,
) -> _clusters.Fused:
    """:func:`rotloss.fuse` in plain PyTorch."""
    boxes, scores, threshold, labels = _inputs.detections(boxes, scores, iou_threshold, labels)
    seen_by = _clusters.checked_views(views, view_count, boxes)
    return fusion.fuse(_formulas.IOU, boxes, scores, threshold, labels, seen_by)
