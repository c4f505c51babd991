"""Checks of single options. Each names the option in its error."""

from math import inf
from numbers import Integral, Real
from typing import Any

MAX_SAMPLES = 2**24  # float32 holds every integer up to here


def choice(name: str, value: Any, allowed: tuple[str, ...]) -> int:
    """The position of ``value`` among the allowed words."""
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, got {value!r}")
    return allowed.index(value)


def number(name: str, value: Any, lowest: str = "at least") -> float:
    """A finite number that is ``"at least"`` 0, or ``"above"`` 0."""
    if type(value) is not float and type(value) is not int and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not 0 <= float(value) < inf or (lowest == "above" and value == 0):
        raise ValueError(f"{name} must be finite and {lowest} 0, got {value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    return number(name, value, "above")


def positive_or_none(name: str, value: Any) -> float:
    return 0.0 if value is None else number(name, value, "above")


def zero_or_at_least_one(name: str, value: Any) -> float:
    if 0 < (checked := number(name, value)) < 1:
        raise ValueError(f"{name} must be 0 or at least 1, got {value!r}")
    return checked


def share(name: str, value: Any) -> float:
    """A number from 0 to 1."""
    if (checked := number(name, value)) > 1:
        raise ValueError(f"{name} must be from 0 to 1, got {value!r}")
    return checked


def flag(name: str, value: Any) -> bool:
    if value is not True and value is not False:
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def samples(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if not 1 <= int(value) <= MAX_SAMPLES:
        raise ValueError(f"{name} must be from 1 to {MAX_SAMPLES}, got {value}")
    return int(value)
