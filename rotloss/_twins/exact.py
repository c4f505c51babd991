"""Losses on the exact IoU of the rectangles."""

import torch
from torch import Tensor

from .intersection import intersection_area
from .pair import Pair, magnitude, make_pair, ratio_or_zero


def _areas(q: Pair) -> tuple[Tensor, Tensor]:
    """Of the intersection and of the union."""
    shared = intersection_area(q)
    return shared, 4 * (q.p1 * q.p2 + q.t1 * q.t2) - shared


def overlap(pred: Tensor, target: Tensor, mode: str) -> Tensor:
    q = make_pair(pred, target, widen=False)
    shared, whole = _areas(q)
    return ratio_or_zero(shared, 4 * (q.p1 * q.p2) if mode == "iof" else whole)


def inside(points: Tensor, boxes: Tensor) -> Tensor:
    dx, dy = (points - boxes[..., :2]).unbind(-1)
    w, h, angle = boxes[..., 2:].unbind(-1)
    cos, sin = angle.cos(), angle.sin()
    # A right angle is rounded, and must not tip the outline's points out. An angle of 0 is exact.
    slack = torch.where(sin != 0, dx.abs() + dy.abs(), 0) * (2 * torch.finfo(dx.dtype).eps)
    return ((cos * dx + sin * dy).abs() - w.abs() / 2 <= slack) & ((cos * dy - sin * dx).abs() - h.abs() / 2 <= slack)


def iou(pred: Tensor, target: Tensor, mode: str) -> Tensor:
    return loss_of_iou(overlap(pred, target, "iou"), mode)


def loss_of_iou(ratio: Tensor, mode: str) -> Tensor:
    return -ratio.clamp_min(1e-6).log() if mode == "log" else 1 - ratio**2 if mode == "square" else 1 - ratio


def giou(pred: Tensor, target: Tensor) -> Tensor:
    q = make_pair(pred, target, widen=False)
    return loss_of_hull(*_areas(q), hull_area(q))


def loss_of_hull(shared: Tensor, whole: Tensor, hull: Tensor) -> Tensor:
    hull = hull + (whole - hull).clamp_min(0).detach()  # only rounding can make it the smaller
    return 2 - ratio_or_zero(shared, whole) - ratio_or_zero(whole, hull)


def diou(pred: Tensor, target: Tensor) -> Tensor:
    q = make_pair(pred, target, widen=False)
    return 1 - ratio_or_zero(*_areas(q)) + ratio_or_zero(q.dx**2 + q.dy**2, squared_spans(q).amax(0))


def squared_spans(q: Pair) -> Tensor:
    """From each of the prediction's corners to the target's farthest one; then the diagonals of both."""
    x, y, _, _ = q.offsets()
    corner_x, corner_y = _corners(x, y, q.c, q.s, q.p1, q.p2)
    to_farthest = (magnitude(corner_x) + q.t1) ** 2 + (magnitude(corner_y) + q.t2) ** 2
    return torch.cat([to_farthest, 4 * torch.stack([q.p1**2 + q.p2**2, q.t1**2 + q.t2**2])])


def _corners(x: Tensor, y: Tensor, c: Tensor, s: Tensor, r1: Tensor, r2: Tensor) -> tuple[Tensor, Tensor]:
    u, v = torch.stack([r1, -r1, -r1, r1]), torch.stack([r2, r2, -r2, -r2])
    return x + (u * c - v * s), y + (u * s + v * c)


def hull_area(q: Pair) -> Tensor:
    """With the angle between the boxes in [0, pi/2], the outward normals of their edges alternate. At each normal the
    box that reaches further has its edge on the hull, and a bridge joins two corners wherever the lead changes."""
    c_sign, s_sign = torch.where(q.c < 0, -1, 1), torch.where(q.s < 0, -1, 1)
    x, y, along, across = q.offsets()
    c, s, y, along, across = q.c * c_sign, q.s * s_sign, y * (c_sign * s_sign), along * c_sign, across * s_sign
    ax, ay = _corners(x, y, c, s, q.p1, q.p2)  # corner j lies between normals j and j + 1
    bx, by = torch.stack([q.t1, -q.t1, -q.t1, q.t1]), torch.stack([q.t2, q.t2, -q.t2, -q.t2])
    reach = torch.stack([q.p1 + along, q.p2 + across, q.p1 - along, q.p2 - across])

    # Does the target lead at its own normal j, and at the prediction's normal j? A tie counts as half.
    own = (torch.stack([q.t1 - ax[3], q.t2 - ay[0], q.t1 + ax[1], q.t2 + ay[2]]).sign() + 1) / 2
    other = ((torch.stack([q.t1 * c + q.t2 * s, q.t1 * s + q.t2 * c] * 2) - reach).sign() + 1) / 2

    edges = own * (q.t1 * q.t2) + (1 - other) * reach * torch.stack([q.p2, q.p1] * 2)
    to_previous, to_own = bx * _shifted(ay, 1) - by * _shifted(ax, 1), bx * ay - by * ax
    bridges = (own - other) * to_previous + (other - _shifted(own, -1)) * to_own
    return (edges + bridges / 2).sum(0)


def _shifted(corners: Tensor, steps: int) -> Tensor:
    """``roll`` along the first dimension. torch's own cannot be traced for rows that a mask has chosen."""
    return torch.cat([corners[-steps:], corners[:-steps]])
