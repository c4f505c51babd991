"""Fusion: each box that NMS keeps moves to the weighted mean of itself and the boxes that it removed."""

import math

import torch
from torch import Tensor

from .. import _inputs
from .._clusters import Fused, Views, check_range, scores_over_views
from .._formulas import Formula
from .sets import best_first, in_a_graph, suppress

_LARGE_ANGLE = 3000


def _tame(angle: Tensor) -> Tensor:
    """The same direction, as an angle that can be subtracted from another."""
    return torch.where(angle.abs() > _LARGE_ANGLE, torch.atan2(angle.sin(), angle.cos()), angle)


def _votes(members: Tensor, scores: Tensor, leaders: Tensor, leader_scores: Tensor) -> Tensor:
    """For each member, its weight times its five numbers less its leader's, and then the weight."""
    weight = torch.where(scores > 0, torch.where(scores == leader_scores, 1, scores / leader_scores), 0)[:, None]

    # The member is spelled with the angle that is nearest to the leader's. An odd quarter turn swaps its sides.
    quarters = (_tame(members[:, 4:]) - _tame(leaders[:, 4:])) * (2 / math.pi)
    whole = quarters.round()
    rest = quarters - whole
    sides = torch.where((whole / 2).round() * 2 != whole, members[:, 2:4].flip(1), members[:, 2:4]).abs()
    shape = torch.cat([sides - leaders[:, 2:4].abs(), rest * (math.pi / 2)], 1)

    # At 45 degrees two spellings are equally near, so the pull on the shape fades to nothing there.
    on_shape = weight * ((0.5 - rest.abs()) * 16).clamp(max=1)
    votes = torch.cat([weight * (members[:, :2] - leaders[:, :2]), on_shape * shape, weight], 1)
    return torch.where(votes.isfinite().all(1, keepdim=True), votes, 0)


def fuse(
    formula: Formula, boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None, views: Views | None
) -> Fused:
    if views is not None and not in_a_graph():
        check_range(views)
    keep, leader_rows = suppress(formula, boxes, scores, threshold, labels)
    rows = torch.arange(boxes.shape[0], device=boxes.device)
    in_cluster = leader_rows >= 0
    leader_rows = torch.where(in_cluster, leader_rows, rows)

    weights = scores.to(boxes.dtype)
    votes = _votes(boxes, weights, boxes[leader_rows], weights[leader_rows])
    votes = torch.where((leader_rows != rows)[:, None], votes, 0)
    sums = torch.zeros_like(votes).scatter_add(0, leader_rows[:, None].expand(-1, 6), votes)
    leaders = torch.cat([boxes[:, :2], boxes[:, 2:4].abs(), boxes[:, 4:]], 1)
    moved = leaders + sums[:, :5] / (1 + sums[:, 5:])  # the leader counts with a weight of 1

    scores = _inputs.promoted(scores)
    if views is not None and views.total > 1:
        # Here a cluster's number is its leader's row.
        scores = scores_over_views(scores, torch.where(in_cluster, leader_rows, -1), boxes.shape[0], views)
        keep = keep[best_first(scores[keep])]
    return Fused(moved[keep], scores[keep], keep)
