"""Upright 3D boxes ``(x, y, z, dx, dy, dz, yaw)``, with ``z`` at the centre. ``yaw``, in radians, turns x towards y.

Each function takes what its 2D namesake does, with seven columns for five, under the same rules, and works on volumes.
"""

from torch import Tensor

from . import _formulas, _inputs, _options, modules
from ._ops.loss import all_pairs, evaluate
from ._ops.nms import kept_rows

__all__ = ["DIoULoss", "GIoULoss", "IoULoss", "box_iou", "diou_loss", "footprint", "giou_loss", "iou_loss", "nms"]


def footprint(boxes: Tensor) -> Tensor:
    """The ``(..., 5)`` boxes ``(x, y, dx, dy, yaw)`` that the cuboids are from above."""
    _inputs.check_boxes("boxes", boxes, width=7)
    return boxes[..., list(_inputs.FOOTPRINT)]


def box_iou(a: Tensor, b: Tensor, *, aligned: bool = False, mode: str = "iou") -> Tensor:
    """The exact IoU of the volumes, or with ``mode="iof"`` the share of ``a``. See :func:`rotloss.box_iou`."""
    formula = _formulas.formula("cuboid_overlap", mode=mode)
    if _options.flag("aligned", aligned):
        return evaluate(formula, a, b, names=("a", "b"))
    return all_pairs(formula, *_inputs.pairwise(a, b, widths=(7, 7)))


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None) -> Tensor:
    """:func:`rotloss.nms` by the IoU of the volumes. For the view from above, give that one the footprints."""
    return kept_rows(_formulas.CUBOID_IOU, *_inputs.detections(boxes, scores, iou_threshold, labels, width=7))


def iou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    mode: str = "linear",
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """A loss on the exact IoU of the volumes, with the modes of :func:`rotloss.iou_loss`."""
    return evaluate(_formulas.formula("cuboid_iou", mode=mode), pred, target, weight, reduction, avg_factor)


def giou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """``1 - IoU`` plus the empty share of the prism that holds both on their footprints' convex hull, in [0, 2]."""
    return evaluate(_formulas.formula("cuboid_giou"), pred, target, weight, reduction, avg_factor)


def diou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """``1 - IoU`` plus the squared ratio of the centres' distance to that of the farthest two of the 16 corners."""
    return evaluate(_formulas.formula("cuboid_diou"), pred, target, weight, reduction, avg_factor)


class IoULoss(modules.IoULoss):
    """``loss_weight`` times :func:`rotloss.cuboid.iou_loss`."""

    _function, _width = staticmethod(iou_loss), 7


class GIoULoss(modules.GIoULoss):
    """``loss_weight`` times :func:`rotloss.cuboid.giou_loss`."""

    _function, _width = staticmethod(giou_loss), 7


class DIoULoss(modules.DIoULoss):
    """``loss_weight`` times :func:`rotloss.cuboid.diou_loss`."""

    _function, _width = staticmethod(diou_loss), 7
