""":mod:`rotloss.cuboid`, computed by the twins."""

from torch import Tensor

from .. import _formulas, _inputs, _options
from .._ops.loss import evaluate
from .._twins import sets

__all__ = ["box_iou", "diou_loss", "giou_loss", "iou_loss", "nms"]


def box_iou(a: Tensor, b: Tensor, *, aligned: bool = False, mode: str = "iou") -> Tensor:
    """:func:`rotloss.cuboid.box_iou` in plain PyTorch."""
    formula = _formulas.formula("cuboid_overlap", mode=mode)
    if _options.flag("aligned", aligned):
        return evaluate(formula, a, b, names=("a", "b"), by_twin=True)
    return sets.all_pairs(formula, *_inputs.pairwise(a, b, widths=(7, 7)))


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None) -> Tensor:
    """:func:`rotloss.cuboid.nms` in plain PyTorch."""
    return sets.suppress(_formulas.CUBOID_IOU, *_inputs.detections(boxes, scores, iou_threshold, labels, width=7)).keep


def iou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    mode: str = "linear",
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """:func:`rotloss.cuboid.iou_loss` in plain PyTorch."""
    return evaluate(
        _formulas.formula("cuboid_iou", mode=mode), pred, target, weight, reduction, avg_factor, by_twin=True
    )


def giou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """:func:`rotloss.cuboid.giou_loss` in plain PyTorch."""
    return evaluate(_formulas.formula("cuboid_giou"), pred, target, weight, reduction, avg_factor, by_twin=True)


def diou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """:func:`rotloss.cuboid.diou_loss` in plain PyTorch."""
    return evaluate(_formulas.formula("cuboid_diou"), pred, target, weight, reduction, avg_factor, by_twin=True)
