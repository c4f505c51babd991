"""Boxes as Gaussians with ``S = R diag(w^2/4, h^2/4) R^T``. Each form is a sum of squares, so none cancels."""

import torch
from torch import Tensor

from .pair import Pair, make_pair, root
from .smooth_l1 import of_difference


def _determinant_parts(q: Pair) -> tuple[Tensor, Tensor]:
    """Two terms that add up to ``|Sp + St|``. The second is 0 for equal shapes."""
    p1, p2, t1, t2 = q.p1, q.p2, q.t1, q.t2
    excess = (p1 * p2 - t1 * t2) ** 2 + (q.c * (p1 * t2 - p2 * t1)) ** 2 + (q.s * (p1 * t1 - p2 * t2)) ** 2
    return 4 * p1 * p2 * t1 * t2, excess


def squared_separation(q: Pair, determinant: Tensor | None = None) -> Tensor:
    """``d^T (Sp + St)^-1 d`` for the centre difference ``d``."""
    if determinant is None:
        determinant = torch.add(*_determinant_parts(q))
    x, y, along, across = q.offsets()
    return ((q.t2 * x) ** 2 + (q.t1 * y) ** 2 + (q.p2 * along) ** 2 + (q.p1 * across) ** 2) / determinant


def _from_distance(squared: Tensor, fun: str, tau: float, sqrt: float) -> Tensor:
    f = root(squared) if sqrt else squared.clamp_min(0)
    if fun == "log1p":
        f = f.log1p()
    elif fun == "sqrt":
        f = root(f)
    return 1 - 1 / (tau + f) if tau else f


def gwd(pred: Tensor, target: Tensor, fun: str, tau: float, sqrt: float, alpha: float, normalize: float) -> Tensor:
    q = make_pair(pred, target, widen=True)
    p1, p2, t1, t2, cc, ss = q.p1, q.p2, q.t1, q.t2, q.c**2, q.s**2
    # The shape term trace - 2 sqrt(coupling), multiplied out.
    trace = p1**2 + p2**2 + t1**2 + t2**2
    coupling = cc * (p1 * t1 + p2 * t2) ** 2 + ss * (p1 * t2 + p2 * t1) ** 2
    straight = ((p1 - t1) ** 2 + (p2 - t2) ** 2) * ((p1 + t1) ** 2 + (p2 + t2) ** 2)
    crossed = ((p1 - t2) ** 2 + (p2 - t1) ** 2) * ((p1 + t2) ** 2 + (p2 + t1) ** 2)
    squared = q.dx**2 + q.dy**2 + alpha**2 * (cc * straight + ss * crossed) / (trace + 2 * coupling.sqrt())
    squared = squared / (4 * (p1 * p2 * t1 * t2).sqrt()) if normalize else squared * q.unit * q.unit
    return _from_distance(squared, fun, tau, sqrt)


def _excess_over_log(r: Tensor) -> Tensor:
    """``r - 1 - ln r``, by a series near 1, where a square root would turn its rounding noise into a huge gradient."""
    near = (r - 1).abs() < 0.02
    x = torch.where(near, r - 1, 0)
    s = x / (x + 2)
    z = s * s
    return torch.where(near, x * s - 2 * s * z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z / 9))), r - 1 - r.log())


def kld(pred: Tensor, target: Tensor, fun: str, tau: float, sqrt: float, alpha: float) -> Tensor:
    q = make_pair(pred, target, widen=True)
    _, _, along, across = q.offsets()
    a, d = q.t1 / q.p1, q.t2 / q.p2
    centre = ((along / q.p1) ** 2 + (across / q.p2) ** 2) / (2 * alpha**2)
    shape = ((q.c * (a - d)) ** 2 + (q.s * (q.t2 / q.p1 - q.t1 / q.p2)) ** 2) / 2
    return _from_distance(centre + shape + _excess_over_log(a * d), fun, tau, sqrt)


def probiou(pred: Tensor, target: Tensor) -> Tensor:
    q = make_pair(pred, target, widen=True)
    product, excess = _determinant_parts(q)
    bhattacharyya = 0.75 * squared_separation(q, product + excess) + (excess / product).log1p() / 2
    return root(-(-bhattacharyya).expm1())


def kfiou(pred: Tensor, target: Tensor, fun: str, beta: float) -> Tensor:
    q = make_pair(pred, target, widen=True)
    p, t = q.p1 * q.p2, q.t1 * q.t2  # a quarter of each area
    shared = p * t / torch.add(*_determinant_parts(q)).sqrt()
    k = shared / (p + t - shared)
    shape = 1 - k if fun == "none" else -k.log() if fun == "ln" else (1 - k).expm1()
    return shape + of_difference(pred[..., :2] - target[..., :2], beta).sum(-1)
