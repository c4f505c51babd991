"""How much boxes overlap, and the suppression and fusion that rest on it."""

from torch import Tensor

from . import _clusters, _formulas, _inputs, _options
from ._ops.fusion import fused_clusters
from ._ops.loss import all_pairs, evaluate
from ._ops.nms import kept_rows

__all__ = ["box_iou", "fuse", "jiou", "nms", "points_in_boxes"]


def jiou(a: Tensor, b: Tensor, *, n: int | None = None, center_weight: float = 1.0) -> Tensor:
    """``exp(-jiou_loss)`` for each pair: a smooth stand-in for IoU, in [0, 1] and differentiable.

    ``a`` and ``b`` are ``(..., 5)`` boxes that broadcast. The options are those of :func:`jiou_loss`.
    """
    return evaluate(_formulas.jiou(n, center_weight, score=True), a, b, names=("a", "b"))


def box_iou(a: Tensor, b: Tensor, *, aligned: bool = False, mode: str = "iou") -> Tensor:
    """The exact IoU of rotated rectangles, in [0, 1] and differentiable.

    It needs no memory beyond its output, in backward too. An output larger than the machine's memory raises
    ``torch.OutOfMemoryError`` at once.

    Args:
        a: ``(..., N, 5)`` boxes ``(cx, cy, w, h, radians)``.
        b: ``(..., M, 5)`` boxes. The leading dimensions broadcast, and the result is ``(..., N, M)``.
        aligned: Pair the boxes row by row instead: ``(..., 5)`` and ``(..., 5)`` give ``(...)``.
        mode: ``"iof"`` divides the intersection by the area of ``a`` instead of the union.
    """
    formula = _formulas.formula("overlap", mode=mode)
    if _options.flag("aligned", aligned):
        return evaluate(formula, a, b, names=("a", "b"))
    return all_pairs(formula, *_inputs.pairwise(a, b))


def points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """Which of ``(..., N, 2)`` points lie in which of ``(..., M, 5)`` boxes, as ``(..., N, M)`` booleans.

    The outline counts as inside. A point or a box that is not finite gives False. The leading dimensions broadcast.
    """
    points, boxes = _inputs.pairwise(points, boxes, ("points", "boxes"), (2, 5))
    return all_pairs(_formulas.INSIDE, points.detach(), boxes.detach())


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None) -> Tensor:
    """Exact greedy non-maximum suppression. Returns the int64 indices that stay, best score first.

    A box goes when its IoU with a better kept box of the same label is strictly above ``iou_threshold``. Tied scores
    keep their input order. A row with a NaN score or a non-finite box is never kept and removes no other.

    There is no cap on candidates, and memory is linear in their number. Time is near-linear on the CPU, unless most
    boxes truly cross each other, and quadratic on a GPU.

    Args:
        boxes: ``(N, 5)`` boxes ``(cx, cy, w, h, radians)``.
        scores: ``(N,)``.
        iou_threshold: From 0 to 1.
        labels: ``(N,)``, or None for one class.
    """
    return kept_rows(_formulas.IOU, *_inputs.detections(boxes, scores, iou_threshold, labels))


def fuse(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    labels: Tensor | None = None,
    *,
    views: Tensor | None = None,
    view_count: int = 1,
) -> _clusters.Fused:
    """:func:`nms` that averages each kept box with the boxes that it removes. Returns ``(boxes, scores, keep)``.

    Give it a detector's raw candidates, down to a score of about 0.01, and apply your own threshold afterwards.

    1. Exact NMS runs. Each removed box joins the best kept box that removes it, its cluster's leader.
    2. Each member is spelled with the angle nearest to its leader's, its sides swapped on an odd quarter turn. At 45
       degrees two spellings are equally near, so from 39 on its pull on the sides and the angle fades to nothing. The
       rectangle that results does not depend on how any box was spelled.
    3. The cluster's box is the mean of the five numbers, weighted by score.

    The clusters come best first, and ``keep`` has their leaders' rows, so their labels are ``labels[keep]``. The result
    has no gradient, and the same bits on every run, on a GPU too. For sharper weights in one view, pass a power of the
    scores, and take ``scores[keep]``.

    Args:
        boxes: ``(N, 5)`` boxes ``(cx, cy, w, h, radians)``.
        scores: ``(N,)`` probabilities, not logits: a box whose score is not above 0 does not move its leader.
        iou_threshold: From 0 to 1.
        labels: ``(N,)``, or None for one class.
        views: ``(N,)`` integers from 0 to ``view_count - 1``: the view, or the model, that each box is from.
        view_count: At most 256. With one view a cluster has its leader's score, and ``keep`` is what :func:`nms` gives.
            With more, the score is the mean over the views of the best that each gave the cluster, or 0.
    """
    boxes, scores, threshold, labels = _inputs.detections(boxes, scores, iou_threshold, labels)
    seen_by = _clusters.checked_views(views, view_count, boxes)
    return fused_clusters(_formulas.IOU, boxes, scores, threshold, labels, seen_by)
