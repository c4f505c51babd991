"""Label assignment: which object each anchor of a detector should learn.

Both assigners work on the list of pairs that touch (:mod:`rotloss.sparse`), and make no anchors x objects tensor. An
image's objects may be padded with rows of zeros or of NaN, and it may have none. They compute in float32, or in float64
if given it, pass no gradient, and wait for a GPU at most twice.
"""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from . import _formulas, _inputs, _options, sparse
from ._ops.sparse import nonzero_pairs
from ._profiling import profiled
from ._sizes import shapes_agree, sizes_agree
from ._torch import assert_in_graph, exporting_to_onnx
from .overlap import box_iou

__all__ = ["BACKGROUND", "IGNORED", "Assignment", "max_iou", "task_aligned"]

BACKGROUND = -1
"""The match of an anchor that should learn that there is no object."""
IGNORED = -2
"""The match of an anchor that should be left out of the loss."""


class Assignment(NamedTuple):
    """Two ``(..., A)`` tensors, with an entry for each anchor."""

    match: Tensor
    """The row of its object among its image's objects, or ``BACKGROUND`` (-1), or ``IGNORED`` (-2)."""
    quality: Tensor
    """How well it fits. Each assigner defines that."""


@profiled("assign.task_aligned")
@torch.no_grad()
def task_aligned(
    scores: Tensor,
    boxes: Tensor,
    points: Tensor,
    objects: Tensor,
    labels: Tensor,
    *,
    stride: float,
    top_k: int = 13,
    final_k: int | None = None,
    alpha: float = 1.0,
    beta: float = 6.0,
    eps: float = 0.0,
    overlap: Callable[[Tensor, Tensor], Tensor] | None = None,
    candidates: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Assignment:
    """TOOD's assigner, which YOLO uses: an object takes the anchors that already predict it best.

    1. An object's candidates are the anchors whose points lie in it.
    2. It picks the ``top_k`` of them with the largest alignment, ``score ** alpha * iou ** beta``. Ties go to the first
       anchor.
    3. An anchor that is picked more than once goes to the object, of all that hold its point, with which its box has
       the largest IoU. Ties go to the first object.

    Paper: Feng et al., ICCV 2021, https://arxiv.org/abs/2108.07755

    Args:
        scores: ``(..., A, classes)`` predicted probabilities.
        boxes: ``(..., A, 5)`` predicted boxes.
        points: ``(A, 2)`` places of the anchors, in the boxes' unit.
        objects: ``(..., M, 5)`` true boxes.
        labels: ``(..., M)`` their classes. Those of padding may be anything.
        stride: The distance between the points of the finest level. In step 1 each side of an object counts as at least
            two strides, so that the smallest has candidates too.
        top_k: How many anchors an object picks.
        final_k: How many it keeps after step 3, by alignment; None for all. 1 trains a head that needs no NMS.
        alpha: The power of the score.
        beta: The power of the IoU.
        eps: Added to the divisor of the quality, which takes weight from objects that nothing predicts yet.
        overlap: Replaces the exact IoU. It takes ``(P, 5)`` true boxes and as many predicted ones, and gives ``(P,)``.
        candidates: Replaces step 1. It takes the points and the whole batch's objects as ``(N, 5)``, padding included,
            and gives pairs as :func:`rotloss.sparse.points_in_boxes` does.

    Returns:
        The ``quality`` is the target of the class score and the weight of the box loss: the anchor's alignment, scaled
        so that the largest of an object's anchors is their largest IoU. It is 0 for the background. No anchor is
        ``IGNORED``. A prediction that is NaN has an alignment of 0.
    """
    _check_task(scores, boxes, points, objects, labels)
    stride, top_k = _options.number("stride", stride), _options.samples("top_k", top_k)
    final_k = None if final_k is None else _options.samples("final_k", final_k)
    alpha, beta, eps = _options.number("alpha", alpha), _options.number("beta", beta), _options.number("eps", eps)
    *lead, anchor_count, class_count = scores.shape
    images, object_count = prod(lead), objects.shape[-2]
    # From here on, objects and predictions are numbered through the whole batch.
    objects, boxes = _inputs.promoted(objects).reshape(-1, 5), boxes.reshape(-1, 5)

    pairs = candidates(points, objects) if candidates else sparse.points_in_boxes(points, _grown(objects, 2 * stride))
    anchor, owner = pairs
    # Looked up, as dividing by the number of objects fails in ONNX when there are none.
    image_of_object = torch.arange(images, device=owner.device)[:, None].expand(-1, object_count).flatten()
    row_of_object = torch.arange(object_count, device=owner.device).repeat(images)
    image, label = image_of_object.index_select(0, owner), labels.flatten()[owner].long()
    _check_labels(label, class_count)
    prediction = image * anchor_count + anchor
    truth, predicted = objects.index_select(0, owner), _inputs.promoted(boxes.index_select(0, prediction))
    iou = overlap(truth, predicted) if overlap else box_iou(truth, predicted, aligned=True)
    if not shapes_agree(iou.shape, owner.shape):
        raise ValueError(
            f"overlap must give one number for each of its {owner.shape[0]} pairs, got shape {tuple(iou.shape)}"
        )
    iou = _inputs.promoted(iou).nan_to_num()
    score = _inputs.promoted(scores.reshape(images, anchor_count, class_count)[image, anchor, label])
    alignment = (score**alpha * iou**beta).nan_to_num()

    # Each object's candidates side by side, best first. They came in the anchors' order, which ties keep.
    order = _stable_order(alignment, descending=True)
    order = order[_stable_order(owner[order], descending=False)]
    owner, prediction, iou, alignment = (x.index_select(0, order) for x in (owner, prediction, iou, alignment))
    counts = _reduce("sum", torch.ones_like(owner), owner, objects.shape[0])
    first_of_owner = (counts.cumsum(0) - counts)[owner]

    picked = torch.arange(owner.shape[0], device=owner.device) - first_of_owner < top_k
    contested = _reduce("sum", picked.int(), prediction, boxes.shape[0])[prediction] > 1
    _, nearest = _best(iou, owner, prediction, boxes.shape[0])
    wins = (contested & (owner == nearest[prediction])) | (~contested & picked)
    if final_k is not None:
        wins_before = wins.cumsum(0) - wins.long()
        wins &= wins_before - wins_before[first_of_owner] < final_k

    iou, alignment = iou * wins, alignment * wins
    best_iou, best_alignment = (_reduce("amax", x, owner, objects.shape[0])[owner] for x in (iou, alignment))
    quality = torch.where(alignment > 0, alignment * best_iou / (best_alignment + eps), 0)
    row = row_of_object.index_select(0, owner)
    index = _reduce("amax", torch.where(wins, row, BACKGROUND), prediction, boxes.shape[0], BACKGROUND)
    quality = _reduce("amax", quality, prediction, boxes.shape[0])
    return Assignment(index.view(*lead, anchor_count), quality.view(*lead, anchor_count))


@profiled("assign.max_iou")
@torch.no_grad()
def max_iou(
    anchors: Tensor,
    objects: Tensor,
    *,
    positive_iou: float = 0.5,
    negative_iou: float = 0.4,
    low_quality_iou: float | None = 0.0,
    all_ties: bool = True,
    ignored_regions: Tensor | None = None,
    ignored_iof: float = 0.5,
    ignored_anchors: Tensor | None = None,
) -> Assignment:
    """Faster R-CNN's assigner, with RetinaNet's thresholds as the defaults.

    1. An anchor goes to the object with which it has the largest IoU, if that is at least ``positive_iou``. Ties go to
       the first object. Otherwise it is ``BACKGROUND`` below ``negative_iou``, and ``IGNORED`` between the two.
    2. Then each object takes its own best anchor, so that none goes without. If several want one, the last has it.

    An anchor never goes to an object that it does not overlap. A box that is not finite overlaps nothing.

    Paper: Ren et al., NeurIPS 2015, https://arxiv.org/abs/1506.01497

    Args:
        anchors: ``(..., A, 5)`` anchors or proposals. The leading dimensions of all the tensors broadcast.
        objects: ``(..., M, 5)`` true boxes.
        positive_iou: The least IoU of a match in step 1.
        negative_iou: The IoU from which an anchor is no longer background.
        low_quality_iou: The least IoU of a match in step 2. None leaves that step out.
        all_ties: In step 2 an object takes all the anchors that tie for its best. False gives it the first.
        ignored_regions: ``(..., K, 5)`` boxes around what was not labelled, such as crowds.
        ignored_iof: An anchor with more than this share of its area in one of those takes no part, and is ``IGNORED``.
        ignored_anchors: ``(..., A)`` booleans for more anchors to treat so, such as those that leave the image.

    Returns:
        The ``quality`` is the anchor's largest IoU with any object, or -1 if it took no part.
    """
    positive_iou, negative_iou = (
        _options.share("positive_iou", positive_iou),
        _options.share("negative_iou", negative_iou),
    )
    low_quality_iou = None if low_quality_iou is None else _options.share("low_quality_iou", low_quality_iou)
    all_ties, ignored_iof = _options.flag("all_ties", all_ties), _options.share("ignored_iof", ignored_iof)
    anchors, objects = _inputs.pairwise(anchors, objects, ("anchors", "objects"))
    anchors = _finite(anchors)
    absent = _absent_anchors(anchors, ignored_regions, ignored_iof, ignored_anchors)
    if absent is not None:
        anchors, objects = _inputs.pairwise(torch.where(absent[..., None], 0, anchors), objects, ("anchors", "objects"))
    *lead, anchor_count, _ = anchors.shape
    images, object_count = prod(lead), objects.shape[-2]

    (image, anchor, index), iou = nonzero_pairs(
        _formulas.IOU,
        anchors.reshape(images, anchor_count, 5),
        _finite(objects).reshape(images, object_count, 5),
        only_best=True,
    )
    # From here on, anchors and owners are numbered through the whole batch.
    anchor, owner = (image * anchor_count).add_(anchor), (image * object_count).add_(index)

    quality, nearest = _best(iou, index, anchor, images * anchor_count)
    unmatched = torch.where(quality < negative_iou, BACKGROUND, IGNORED)
    matches = torch.where((quality >= positive_iou) & (quality > 0), nearest, unmatched)
    if low_quality_iou is not None:
        best_iou, first_best = _best(iou, anchor, owner, images * object_count)
        takes = (iou == best_iou[owner] if all_ties else anchor == first_best[owner]) & (iou >= low_quality_iou)
        taker = _reduce("amax", torch.where(takes, index, -1), anchor, matches.shape[0], -1)
        matches = torch.where(taker >= 0, taker, matches)

    matches, quality = matches.view(*lead, anchor_count), quality.view(*lead, anchor_count)
    if absent is not None:
        matches, quality = matches.masked_fill(absent, IGNORED), quality.masked_fill(absent, -1)
    return Assignment(matches, quality)


def _stable_order(keys: Tensor, descending: bool) -> Tensor:
    """ONNX has no stable sort, but its plain one, TopK, is defined to keep ties in order."""
    return (
        keys.sort(descending=descending)[1] if exporting_to_onnx() else keys.argsort(descending=descending, stable=True)
    )


def _reduce(how: str, values: Tensor, group: Tensor, group_count: int, initial: int = 0) -> Tensor:
    """For each group, the ``"sum"``, ``"amax"`` or ``"amin"`` of ``initial`` and its values."""
    return values.new_full((group_count,), initial).scatter_reduce_(0, group, values, how)


def _best(iou: Tensor, partner: Tensor, group: Tensor, group_count: int) -> tuple[Tensor, Tensor]:
    """For each group of pairs, the largest IoU and the first partner that has it. The latter is junk for no pairs."""
    largest, nobody = _reduce("amax", iou, group, group_count), torch.iinfo(torch.int64).max
    tied = torch.where(iou == largest.index_select(0, group), partner, nobody)
    return largest, _reduce("amin", tied, group, group_count, nobody)


def _finite(boxes: Tensor) -> Tensor:
    """With zeros, which overlap nothing, for each box that is not finite."""
    return torch.where((boxes * 0).sum(-1, keepdim=True) == 0, boxes, 0)


def _grown(objects: Tensor, least_side: float) -> Tensor:
    """The areas in which candidates lie. Padding becomes NaN, which holds no point."""
    centre, sides, angle = objects.split([2, 2, 1], -1)
    sides = torch.where(sides.any(-1, keepdim=True), sides.abs().clamp_min(least_side), torch.nan)
    return torch.cat([centre, sides, angle], -1)


def _absent_anchors(anchors: Tensor, regions: Tensor | None, least_iof: float, mask: Tensor | None) -> Tensor | None:
    """Which anchors take no part, or None if all do."""
    if mask is not None:
        _inputs.check_tensor("ignored_anchors", mask, anchors)
        if mask.dtype != torch.bool or not shapes_agree(mask.shape[-1:], anchors.shape[-2:-1]):
            raise ValueError(
                f"ignored_anchors must be booleans of shape (..., {anchors.shape[-2]}), "
                f"got {mask.dtype} of shape {tuple(mask.shape)}"
            )
        _inputs.pairwise(anchors, anchors.new_empty((*mask.shape[:-1], 0, 5)), ("anchors", "ignored_anchors"))
    if regions is None:
        return mask
    anchors, regions = _inputs.pairwise(anchors, regions, ("anchors", "ignored_regions"))
    shape = anchors.shape[:-1]
    anchors, regions = (x.reshape(prod(shape[:-1]), *x.shape[-2:]) for x in (anchors, _finite(regions)))
    (image, anchor, _), iof = nonzero_pairs(_formulas.formula("overlap", mode="iof"), anchors, regions, only_best=True)
    covered = _reduce("amax", iof, image * shape[-1] + anchor, prod(shape)).view(shape) > least_iof
    return covered if mask is None else covered | mask


def _check_labels(labels: Tensor, class_count: int) -> None:
    known = ((labels >= 0) & (labels < class_count)).all()
    if torch.compiler.is_compiling():
        assert_in_graph(known, "labels must be from 0 to one less than the number of classes in scores")
    elif not known:
        raise ValueError(f"labels must be from 0 to {class_count - 1}, as scores has {class_count} classes")


def _check_task(scores: Tensor, boxes: Tensor, points: Tensor, objects: Tensor, labels: Tensor) -> None:
    _inputs.check_boxes("boxes", boxes)
    _inputs.check_boxes("points", points, boxes, width=2)
    _inputs.check_boxes("objects", objects, boxes)
    _inputs.check_tensor("scores", scores, boxes)
    _inputs.check_tensor("labels", labels, boxes)
    if boxes.ndim < 2:
        raise ValueError(f"boxes must have shape (..., A, 5), got {tuple(boxes.shape)}")
    *lead, anchor_count, _ = boxes.shape
    wanted: dict[str, tuple[Tensor, tuple[int | str, ...]]] = {  # a word stands for any size
        "scores": (scores, (*lead, anchor_count, "classes")),
        "points": (points, (anchor_count, 2)),
        "objects": (objects, (*lead, "M", 5)),
        "labels": (labels, objects.shape[:-1]),
    }
    for name, (x, shape) in wanted.items():
        if x.ndim != len(shape) or not all(
            isinstance(m, str) or sizes_agree(n, m) for n, m in zip(x.shape, shape, strict=True)
        ):
            raise ValueError(f"{name} must have shape ({', '.join(map(str, shape))}), got {tuple(x.shape)}")
