"""How much boxes overlap, and the suppression that rests on it."""

from torch import Tensor

from . import _inputs, _options, reference
from ._ops.dispatch import needs_reference
from ._ops.loss import evaluate
from ._ops.nms import keep
from ._ops.pairwise import overlap


def jiou(a: Tensor, b: Tensor, *, n: int | None = None, center_weight: float = 1.0) -> Tensor:
    """``exp(-jiou_loss)`` for each pair: a smooth stand-in for IoU, in [0, 1] and differentiable.

    ``a`` and ``b`` are ``(..., 5)`` boxes that broadcast. The options are those of :func:`jiou_loss`.
    """
    return evaluate(_options.jiou(n, center_weight, as_score=True), a, b, names=("a", "b"))


def box_iou(a: Tensor, b: Tensor, *, aligned: bool = False, mode: str = "iou") -> Tensor:
    """The exact IoU of rotated rectangles, in [0, 1] and differentiable.

    Args:
        a: ``(..., N, 5)`` boxes ``(cx, cy, w, h, radians)``.
        b: ``(..., M, 5)`` boxes. The leading dimensions broadcast, and the result is ``(..., N, M)``.
        aligned: Pair the boxes row by row instead: ``(..., 5)`` and ``(..., 5)`` give ``(...)``.
        mode: ``"iof"`` divides the intersection by the area of ``a`` instead of the union.
    """
    over_a = _options.over_a(mode)
    if _options.flag("aligned", aligned):
        return evaluate(_options.aligned_overlap(over_a), a, b, names=("a", "b"))
    a, b = _inputs.pairwise(a, b)
    return reference.box_iou(a, b, mode=mode) if needs_reference(a) else overlap(a, b, over_a)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None) -> Tensor:
    """Exact greedy non-maximum suppression. Returns the int64 indices that stay, best score first.

    A box goes when its IoU with a better kept box of the same label is strictly above ``iou_threshold``. Tied scores
    keep their input order. A row with a NaN score or a non-finite box is never kept and removes no other.

    Args:
        boxes: ``(N, 5)`` boxes ``(cx, cy, w, h, radians)``.
        scores: ``(N,)``.
        iou_threshold: From 0 to 1.
        labels: ``(N,)``, or None for one class.
    """
    return keep(*_inputs.detections(boxes, scores, iou_threshold, labels))
