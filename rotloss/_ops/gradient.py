"""A formula's gradients, by evaluating its pairs again. The twin gives the derivatives of those."""

from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native
from .._formulas import Formula, from_numbers
from .._inputs import STORED
from .._layout import pair_shape
from .._twins.rows import weighted_rows
from .registration import define, differentiable, pull_back, require
from .routes import Route, route_of_values

type InputGradients = tuple[Tensor | None, Tensor | None, Tensor | None]
"""By ``pred``, ``target`` and ``weight``."""


class Wanted(NamedTuple):
    """The inputs whose gradients autograd asks for."""

    pred: bool
    target: bool
    weight: bool


def gradients(
    formula: Formula,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    upstream: Tensor,
    scale: float,
    wanted: Wanted,
) -> InputGradients:
    """``upstream`` has a number for each pair, or one for all. ``scale`` multiplies it."""
    upstream = upstream if upstream.ndim else upstream.expand(pair_shape(pred, target))
    route = Route.TWIN if wanted.weight else route_of_values(pred, (pred, target, weight, upstream))
    if route is Route.TWIN:
        by_pred, by_target, *by_weight = _by_twin(formula, scale, pred, target, upstream, weight)
        return by_pred, by_target, by_weight[0] if by_weight else None
    if route is Route.DIRECT and not torch.is_grad_enabled():
        return *_native.gradients(formula, pred, target, weight, upstream, scale, wanted.pred, wanted.target), None
    by_pred, by_target = _operator(
        formula.name, formula.options, pred, target, weight, upstream, scale, wanted.pred, wanted.target
    )
    return by_pred if wanted.pred else None, by_target if wanted.target else None, None


def _by_twin(
    formula: Formula, scale: float, pred: Tensor, target: Tensor, upstream: Tensor, weight: Tensor | None = None
) -> tuple[Tensor, ...]:
    """By pred, target, and the weight if there is one."""
    inputs = (pred, target) if weight is None else (pred, target, weight)
    return pull_back(lambda *x: weighted_rows(formula, *x), inputs, upstream * scale)


def checked_pair_shape(formula: Formula, pred: Tensor, target: Tensor, weight: Tensor | None) -> tuple[int, ...]:
    """For an operator, which has to make sure that its operands are as ``_inputs.operands`` leaves them."""
    types = (torch.float64,) if pred.dtype == torch.float64 else STORED
    require(all(x is None or (x.dtype in types and x.device == pred.device) for x in (pred, target, weight)))
    require(pred.ndim == target.ndim > 0)
    require((pred.shape[-1], target.shape[-1]) == (formula.traits.pred_width, formula.traits.width))
    shape = pair_shape(pred, target)
    require(all(size in (1, whole) for size, whole in zip(target.shape[:-1], shape, strict=True)))
    require(weight is None or weight.shape in (shape, (*shape, formula.traits.width)))
    return shape


def placeholder(boxes: Tensor) -> Tensor:
    """What an operator returns for a gradient that it was not asked for, as it cannot return None."""
    return boxes.new_empty((*boxes.shape[:-1], 0))


def _kernel(
    name: str,
    options: list[float],
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    upstream: Tensor,
    scale: float,
    by_pred: bool,
    by_target: bool,
) -> tuple[Tensor, Tensor]:
    formula = from_numbers(name, options)
    require(upstream.shape == checked_pair_shape(formula, pred, target, weight))
    require((upstream.dtype, upstream.device) == (_native.value_type(formula, pred), pred.device))
    of_pred, of_target = _native.gradients(formula, pred, target, weight, upstream, scale, by_pred, by_target)
    return placeholder(pred) if of_pred is None else of_pred, placeholder(target) if of_target is None else of_target


def _fake(
    name: str,
    options: list[float],
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    upstream: Tensor,
    scale: float,
    by_pred: bool,
    by_target: bool,
) -> tuple[Tensor, Tensor]:
    return fake_gradient(pred, by_pred), fake_gradient(target, by_target)


def fake_gradient(boxes: Tensor, is_computed: bool) -> Tensor:
    return boxes.new_empty(boxes.shape) if is_computed else placeholder(boxes)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    name, options, pred, target, weight, upstream, ctx.scale, by_pred, by_target = inputs
    ctx.formula, ctx.computed = from_numbers(name, options), (by_pred, by_target)
    ctx.save_for_backward(pred, target, upstream, weight)


def _backward(ctx: Any, *second_upstream: Tensor) -> tuple[Tensor | None, ...]:
    """The second derivatives."""

    def first_derivatives(*inputs: Tensor) -> list[Tensor]:
        return list(compress(_by_twin(ctx.formula, ctx.scale, *inputs), ctx.computed))

    inputs = tuple(x for x in ctx.saved_tensors if x is not None)
    used = list(compress(second_upstream, ctx.computed))
    by_pred, by_target, by_upstream, *by_weight = pull_back(first_derivatives, inputs, used)
    by_tensors = by_pred, by_target, by_weight[0] if by_weight else None, by_upstream
    return None, None, *by_tensors, None, None, None  # the name, the options, the scale and the flags have none


_operator = differentiable(
    define(
        "gradient(str name, float[] options, Tensor pred, Tensor target, Tensor? weight, Tensor upstream, float scale,"
        " bool by_pred, bool by_target) -> (Tensor, Tensor)",
        kernel=_kernel,
        fake=_fake,
    ),
    setup_context=_setup_context,
    backward=_backward,
)
