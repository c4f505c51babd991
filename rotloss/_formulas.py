"""The formulas that the extension holds, as they describe themselves in csrc/formulas."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from torch.compiler import is_dynamo_compiling

from . import _options
from ._extension import C

_CHECKS: dict[str, Callable[[str, Any], float]] = {
    "at least 0": _options.number,
    "above 0": _options.positive,
    "above 0 or None": _options.positive_or_none,
    "0 or at least 1": _options.zero_or_at_least_one,
    "samples": _options.samples,
    "flag": _options.flag,
}


class Traits(NamedTuple):
    """What is true of a formula whatever its options."""

    position: int  # in the extension's list of formulas
    width: int  # how many numbers a box has
    pred_width: int  # the same for the first operand, which may be points
    is_boolean: bool  # is the value True or False?
    can_suppress: bool  # can NMS use it?
    shares_pairs: bool  # may several of a GPU's threads work on one pair?
    rules: dict[str, str | tuple[str, ...]]  # for each option, a key of _CHECKS or the words to choose from


class Formula(NamedTuple):
    """A formula with values for its options."""

    name: str
    options: tuple[float, ...]  # in the order of the rules; a word is given as its position among the choices
    traits: Traits

    def named_options(self) -> dict[str, Any]:
        """The options by name again, with words for choices."""
        return {
            key: number if isinstance(rule, str) else rule[int(number)]
            for (key, rule), number in zip(self.traits.rules.items(), self.options, strict=True)
        }


REGISTRY = {name: Traits(**traits) for name, traits in C.formulas.items()}


def from_numbers(name: str, options: Iterable[float]) -> Formula:
    """From options that were checked before, such as those that an operator is given."""
    return Formula(name, tuple(options), REGISTRY[name])


def _checked(name: str, **options: Any) -> Formula:
    rules = REGISTRY[name].rules
    if sorted(options) != sorted(rules):
        raise TypeError(f"the formula {name} has the options {sorted(rules)}, got {sorted(options)}")
    numbers = [
        float(_CHECKS[rule](key, options[key]) if isinstance(rule, str) else _options.choice(key, options[key], rule))
        for key, rule in rules.items()
    ]
    return from_numbers(name, numbers)


_remembered = functools.lru_cache(256, typed=True)(_checked)


def formula(name: str, **options: Any) -> Formula:
    """Checks the options, all of which must be given."""
    if not is_dynamo_compiling():  # which cannot see into a cache
        try:
            return _remembered(name, **options)
        except TypeError:
            pass  # perhaps an option with no hash, which gets its own error below
    return _checked(name, **options)


def jiou(n: int | None, center_weight: float, mode: str = "log", score: bool = False) -> Formula:
    """The closed form, or the sum over ``n`` directions."""
    if n is None:
        return formula("jiou", center_weight=center_weight, mode=mode, score=score)
    return formula("jiou_sampled", n=n, center_weight=center_weight, mode=mode, score=score)


def public_name(formula: Formula) -> str:
    """The function that a user calls to evaluate it, such as ``"cuboid.giou_loss"``."""
    module = "cuboid." if formula.name.startswith("cuboid_") else ""
    name = formula.name.removeprefix("cuboid_").removesuffix("_sampled")
    if formula.named_options().get("score"):
        return name
    return module + {"overlap": "box_iou", "inside": "points_in_boxes"}.get(name, f"{name}_loss")


IOU, CUBOID_IOU = formula("overlap", mode="iou"), formula("cuboid_overlap", mode="iou")
INSIDE = formula("inside")
