""":mod:`rotloss.sparse`, computed by the twins."""

from torch import Tensor

from .. import _formulas, _inputs
from .._twins import sets

__all__ = ["box_iou", "points_in_boxes"]


def box_iou(a: Tensor, b: Tensor, *, mode: str = "iou") -> tuple[Tensor, Tensor]:
    """:func:`rotloss.sparse.box_iou` in plain PyTorch."""
    return sets.nonzero_pairs(_formulas.formula("overlap", mode=mode), *_inputs.pairwise(a, b, can_align=False))


def points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """:func:`rotloss.sparse.points_in_boxes` in plain PyTorch."""
    points, boxes = _inputs.pairwise(points, boxes, ("points", "boxes"), (2, 5))
    return sets.nonzero_pairs(_formulas.INSIDE, points.detach(), boxes.detach())[0]
