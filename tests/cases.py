"""The losses that the shared tests run on. One that rotloss exports is picked up by itself."""

import functools
from operator import attrgetter
from typing import NamedTuple

import pytest
import torch

import rotloss
from benchmarks import scenes

NAMES = [name for name in rotloss.__all__ if name.endswith("_loss")]
DEFAULTS = [(name, {}) for name in NAMES] + [("jiou_loss", {"n": 36})]
VARIANTS = [
    *DEFAULTS,
    ("jiou_loss", {"center_weight": 0.0}),
    ("jiou_loss", {"mode": "linear"}),
    ("jiou_loss", {"n": 7, "center_weight": 2.0}),
    ("gwd_loss", {"fun": "sqrt", "tau": 2.0, "alpha": 0.5, "normalize": False}),
    ("gwd_loss", {"fun": "none", "sqrt": False}),
    ("kld_loss", {"tau": 1.0, "sqrt": False, "alpha": 2.0}),
    ("kfiou_loss", {"fun": "ln", "beta": 3.0}),
    ("kfiou_loss", {"fun": "exp", "beta": 0.0}),
    ("iou_loss", {"mode": "log"}),
    ("iou_loss", {"mode": "square"}),
    ("smooth_l1_loss", {"beta": 0.0, "angle_period": 0.2}),
]
CUBOIDS = [(f"cuboid.{name}", {}) for name in rotloss.cuboid.__all__ if name.endswith("_loss")]
EVERY_DEFAULT = DEFAULTS + CUBOIDS
EVERY_VARIANT = [*VARIANTS, *CUBOIDS, ("cuboid.iou_loss", {"mode": "log"})]


class Case(NamedTuple):
    """`case(lib)` is that library's function with these options."""

    name: str
    options: dict

    def __call__(self, lib=rotloss):
        return functools.partial(attrgetter(self.name)(lib), **self.options)

    @property
    def width(self):
        return 7 if self.name.startswith("cuboid.") else 5

    @property
    def sides(self):
        return slice(3, 6) if self.width == 7 else slice(2, 4)

    def lift(self, boxes, seed=0):
        return scenes.raised(boxes, seed) if self.width == 7 else boxes

    def pairs(self, *arguments, **options):
        return tuple(self.lift(x, seed) for seed, x in enumerate(pairs(*arguments, **options)))


def each(cases, without=()):
    """Parametrises a test with `loss`, a Case."""
    return pytest.mark.parametrize(
        "loss",
        [
            pytest.param(Case(name, options), id="-".join([name, *map(str, options.values())]))
            for name, options in cases
            if name not in without
        ],
    )


def pairs(count, device="cpu", dtype=torch.float32, **options):
    return tuple(x.to(device, dtype) for x in scenes.pairs(count, **options))


def with_gradients(function, *inputs, **options):
    """The result, and the gradient of its sum for each input. The inputs keep their strides."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    value = function(*inputs, **options)
    return value.detach(), *torch.autograd.grad(value.sum(), inputs)
