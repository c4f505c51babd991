"""Inscribed ellipses: the polar discretizer and JIoU (BWP-Det, equations 9, 11 and 12)."""

import math

import torch
from torch import Tensor

from .gaussian import squared_separation
from .pair import SMALLEST_UNIT, THINNEST, Pair, make_pair, root, side, spoiled


def _directions(n: int, like: Tensor, count: int | None = None) -> Tensor:
    """Cosines and sines of the first ``count`` of the angles ``2 pi i / n``, as two rows."""
    dtype = torch.float64 if like.device.type in ("cpu", "cuda") else like.dtype
    theta = torch.arange(count or n, dtype=dtype, device=like.device) * (2 * math.pi / n)
    return torch.stack([theta.cos(), theta.sin()]).to(like.dtype)


def _inverse_square_radii(r1: Tensor, r2: Tensor, cos: Tensor, sin: Tensor, theta: Tensor) -> Tensor:
    along = (cos / r1).unsqueeze(-1) * theta[0] + (sin / r1).unsqueeze(-1) * theta[1]
    across = (cos / r2).unsqueeze(-1) * theta[1] - (sin / r2).unsqueeze(-1) * theta[0]
    return along**2 + across**2


def polar_radii(boxes: Tensor, n: int) -> Tensor:
    bad = ~boxes.isfinite().all(-1, keepdim=True)
    _, _, w, h, angle = torch.where(bad, 1, boxes).unbind(-1)
    w, h, theta = side(w), side(h), _directions(n, boxes)
    longest = w.maximum(h).detach()
    r1, r2 = ((length / longest.clamp_min(SMALLEST_UNIT)).clamp_min(THINNEST) for length in (w, h))
    radii = _inverse_square_radii(r1, r2, angle.cos(), angle.sin(), theta).rsqrt() * (longest / 2).unsqueeze(-1)
    return radii + spoiled(torch.zeros_like(boxes[..., :1]), bad, boxes.unsqueeze(-2))


def _angle(y: Tensor, x: Tensor) -> Tensor:
    """atan2, and exactly pi/4 at the origin: with that, equal shapes score 1 and get the symmetric subgradient."""
    origin = (x == 0) & (y == 0)
    return torch.where(origin, math.pi / 4, torch.atan2(y, torch.where(origin, 1, x)))


def jiou(pred: Tensor, target: Tensor, center_weight: float, mode: str, score: float) -> Tensor:
    """The closed form. With the target mapped to the unit circle, the prediction has half axes major >= minor."""
    q = make_pair(pred, target, widen=True)
    a, b, e, d = q.p1 / q.t1, q.p2 / q.t1, q.p1 / q.t2, q.p2 / q.t2
    det = a * d
    major = (root((q.c * (a + d)) ** 2 + (q.s * (e + b)) ** 2) + root((q.c * (a - d)) ** 2 + (q.s * (e - b)) ** 2)) / 2
    minor = det / major
    u, v = root(major**2 - 1), root(1 - minor**2)
    shared = _angle(minor * u, major * v) + det * _angle(v, u)  # half the intersection
    return _with_centre_term(q, shared / (math.pi / 2 * (1 + det) - shared), center_weight, mode, score)


def jiou_sampled(pred: Tensor, target: Tensor, center_weight: float, mode: str, score: float, n: float) -> Tensor:
    """The paper's sum. For an even ``n`` its second half repeats the first."""
    q = make_pair(pred, target, widen=True)
    theta = _directions(int(n), pred, int(n) if int(n) % 2 else int(n) // 2)
    cos, sin = q.cos * q.c - q.sin * q.s, q.sin * q.c + q.cos * q.s
    p = _inverse_square_radii(q.p1, q.p2, cos, sin, theta).reciprocal()
    t = _inverse_square_radii(q.t1, q.t2, q.cos, q.sin, theta).reciprocal()
    return _with_centre_term(q, p.minimum(t).sum(-1) / p.maximum(t).sum(-1), center_weight, mode, score)


def _with_centre_term(q: Pair, ratio: Tensor, center_weight: float, mode: str, score: float) -> Tensor:
    shape = torch.where(q.empty, 0, ratio).clamp(THINNEST**2, 1.0).log()
    loss = root(shape**2 + 2 * (center_weight * 4 / math.pi) ** 2 * squared_separation(q))
    if score:
        return torch.where(q.empty, 0, (-loss).exp())
    return torch.where(q.empty, 1, -(-loss).expm1()) if mode == "linear" else loss
