"""The exact IoU formulas for cuboids, as in csrc/geometry/prism.h: footprints times heights."""

from typing import NamedTuple

import torch
from torch import Tensor

from . import exact
from .intersection import intersection_area
from .pair import (
    SMALLEST_UNIT,
    THINNEST_OF_DISTANCE,
    Pair,
    magnitude,
    make_pair,
    power_of_two_below,
    ratio_or_zero,
    side,
)


class _Prisms(NamedTuple):
    """Heights are in multiples of ``unit``."""

    flat: Pair
    unit: Tensor
    dz: Tensor
    p3: Tensor  # half heights
    t3: Tensor

    def shared_height(self) -> Tensor:
        """Below 0 where one is above the other. Its slopes come from the faces, so that ties are shared."""
        faces = (self.dz + self.p3).minimum(self.t3) - (self.dz - self.p3).maximum(-self.t3)
        exact_value = (self.p3 + self.t3 - self.dz.abs()).minimum(2 * self.p3.minimum(self.t3))
        return exact_value.detach() + (faces - faces.detach())

    def volumes(self) -> tuple[Tensor, Tensor, Tensor]:
        """Of the intersection, the prediction and the union."""
        q, height = self.flat, self.shared_height()
        shared = intersection_area(q) * torch.where(height > 0, height, 0)
        pred = 4 * (q.p1 * q.p2) * (2 * self.p3)
        return shared, pred, pred + 4 * (q.t1 * q.t2) * (2 * self.t3) - shared


def _make_prisms(pred: Tensor, target: Tensor) -> _Prisms:
    (px, py, pz, pw, ph, p, pa), (tx, ty, tz, tw, th, t, ta) = pred.unbind(-1), target.unbind(-1)
    flat = make_pair(torch.stack([px, py, pw, ph, pa], -1), torch.stack([tx, ty, tw, th, ta], -1), widen=False)
    dz, p, t = pz - tz, side(p) / 2, side(t) / 2
    unit = power_of_two_below(p.maximum(t).maximum(dz.abs() * THINNEST_OF_DISTANCE).clamp_min(SMALLEST_UNIT))
    return _Prisms(flat, unit, dz / unit, p / unit, t / unit)


def cuboid_overlap(pred: Tensor, target: Tensor, mode: str) -> Tensor:
    shared, own, whole = _make_prisms(pred, target).volumes()
    return ratio_or_zero(shared, own if mode == "iof" else whole)


def cuboid_iou(pred: Tensor, target: Tensor, mode: str) -> Tensor:
    return exact.loss_of_iou(cuboid_overlap(pred, target, "iou"), mode)


def cuboid_giou(pred: Tensor, target: Tensor) -> Tensor:
    q = _make_prisms(pred, target)
    shared, _, whole = q.volumes()
    return exact.loss_of_hull(shared, whole, exact.hull_area(q.flat) * (2 * (q.p3 + q.t3) - q.shared_height()))


def cuboid_diou(pred: Tensor, target: Tensor) -> Tensor:
    q = _make_prisms(pred, target)
    shared, _, whole = q.volumes()
    unit = q.unit.maximum(q.flat.unit)
    level, upright = (q.flat.unit / unit) ** 2, (q.unit / unit) ** 2
    heights = torch.stack([magnitude(q.dz) + q.p3 + q.t3] * 4 + [2 * q.p3, 2 * q.t3])
    squared_diameter = (exact.squared_spans(q.flat) * level + heights**2 * upright).amax(0)
    centres = (q.flat.dx**2 + q.flat.dy**2) * level + q.dz**2 * upright
    return 1 - ratio_or_zero(shared, whole) + ratio_or_zero(centres, squared_diameter)
