"""Checks each loss's options and packs them as the numbers that its kernel and its reference formula read."""

from math import inf
from numbers import Integral, Real
from typing import Any, TypeAlias

Formula: TypeAlias = tuple[str, tuple[float, ...]]
"""A loss's name in csrc/jobs.h, and its options in the order that its header gives."""

MAX_SAMPLES = 2**24  # float32 holds every integer up to here

DISTANCE_FUNS = ("none", "log1p", "sqrt")
KFIOU_FUNS = ("none", "ln", "exp")
JIOU_MODES = ("log", "linear")
IOU_MODES = ("linear", "log", "square")
OVERLAP_MODES = ("iou", "iof")


def choice(name: str, value: Any, allowed: tuple[str, ...]) -> int:
    """The position of ``value`` among the allowed words."""
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, got {value!r}")
    return allowed.index(value)


def number(name: str, value: Any, *, positive: bool = False) -> float:
    """A finite number that is at least 0, or above 0 if ``positive``."""
    if type(value) is not float and type(value) is not int and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not 0 <= float(value) < inf or (positive and value == 0):
        raise ValueError(f"{name} must be finite and {'above' if positive else 'at least'} 0, got {value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if value is not True and value is not False:
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def samples(n: Any) -> int:
    if isinstance(n, bool) or not isinstance(n, (int, Integral)):
        raise TypeError(f"n must be an integer, got {n!r}")
    if not 1 <= int(n) <= MAX_SAMPLES:
        raise ValueError(f"n must be from 1 to {MAX_SAMPLES}, got {n}")
    return int(n)


def jiou(n: int | None, center_weight: float, mode: str = "log", as_score: bool = False) -> Formula:
    options = number("center_weight", center_weight), 2.0 if as_score else float(choice("mode", mode, JIOU_MODES))
    return ("jiou", options) if n is None else ("jiou_sampled", (*options, float(samples(n))))


def _distance(fun: str, tau: float, sqrt: bool) -> tuple[float, ...]:
    if 0 < number("tau", tau) < 1:
        raise ValueError(f"tau must be 0 or at least 1, got {tau!r}")
    return float(choice("fun", fun, DISTANCE_FUNS)), float(tau), float(flag("sqrt", sqrt))


def gwd(fun: str, tau: float, alpha: float, sqrt: bool, normalize: bool) -> Formula:
    return "gwd", (*_distance(fun, tau, sqrt), number("alpha", alpha), float(flag("normalize", normalize)))


def kld(fun: str, tau: float, alpha: float, sqrt: bool) -> Formula:
    return "kld", (*_distance(fun, tau, sqrt), number("alpha", alpha, positive=True))


def kfiou(fun: str, beta: float) -> Formula:
    return "kfiou", (float(choice("fun", fun, KFIOU_FUNS)), number("beta", beta))


def smooth_l1(beta: float, angle_period: float | None) -> Formula:
    period = 0.0 if angle_period is None else number("angle_period", angle_period, positive=True)
    return "smooth_l1", (number("beta", beta), period)


def iou(mode: str) -> Formula:
    return "iou", (float(choice("mode", mode, IOU_MODES)),)


def aligned_overlap(over_a: bool) -> Formula:
    return "iou", (float(len(IOU_MODES) + over_a),)


def over_a(mode: str) -> bool:
    """Does this ``box_iou`` mode divide by the area of ``a``?"""
    return choice("mode", mode, OVERLAP_MODES) == 1
