"""A formula's gradients, by evaluating its pairs again. The reference gives this operator's own derivatives."""

from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._formulas import REGISTRY, Formula
from .._inputs import STORED
from .._layout import pair_shape
from .._torch import is_direct
from ..reference.rows import weighted_rows
from .dispatch import define, differentiable, needs_reference, pull_back, require


def gradients(
    formula: Formula,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    upstream: Tensor,
    scale: float,
    needs: tuple[bool, ...],
) -> list[Tensor | None]:
    """By pred, target and weight, as ``needs`` asks. ``upstream`` is for each pair or for all, and ``scale`` too."""
    upstream = upstream if upstream.ndim else upstream.expand(pair_shape(pred, target))
    if needs[2] or needs_reference(pred, target, weight, upstream):
        return [*_by_reference(formula, scale, pred, target, upstream, weight), None][:3]
    if not torch.is_grad_enabled() and is_direct(pred, target, weight, upstream):
        return [*_native.gradients(formula, pred, target, weight, upstream, scale, needs), None]
    found = _gradient(*formula, pred, target, weight, upstream, scale, needs[0], needs[1])
    return [x if needed else None for x, needed in zip((*found, None), needs, strict=True)]


def _by_reference(
    formula: Formula, scale: float, pred: Tensor, target: Tensor, upstream: Tensor, weight: Tensor | None = None
) -> tuple[Tensor, ...]:
    inputs = (pred, target) if weight is None else (pred, target, weight)
    return pull_back(lambda *x: weighted_rows(formula, *x), inputs, upstream * scale)


def require_operands(name: str, pred: Tensor, target: Tensor, weight: Tensor | None) -> None:
    entry = REGISTRY[name]
    types = (torch.float64,) if pred.dtype == torch.float64 else STORED
    require(all(x is None or (x.dtype in types and x.device == pred.device) for x in (pred, target, weight)))
    require(pred.ndim == target.ndim > 0 and (pred.shape[-1], target.shape[-1]) == (entry.pred_width, entry.width))
    lead = pair_shape(pred, target)
    require(all(m in (1, n) for n, m in zip(lead, target.shape, strict=False)))
    require(weight is None or weight.shape in (lead, (*lead, entry.width)))


def _kernel(
    name: str,
    options: list[float],
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    upstream: Tensor,
    scale: float,
    *needs: bool,
) -> tuple[Tensor, ...]:
    formula = name, tuple(options)
    require_operands(name, pred, target, weight)
    require((upstream.shape, upstream.device) == (pair_shape(pred, target), pred.device))
    require(upstream.dtype == _native.value_type(formula, pred))
    found = _native.gradients(formula, pred, target, weight, upstream, scale, needs)
    return tuple(nothing(x) if g is None else g for g, x in zip(found, (pred, target), strict=True))


def nothing(boxes: Tensor) -> Tensor:
    """What an operator returns for a gradient that it was not asked for."""
    return boxes.new_empty((*boxes.shape[:-1], 0))


def _fake(name: str, options: list[float], pred: Tensor, target: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return tuple(
        x.new_empty(x.shape) if needed else nothing(x) for x, needed in zip((pred, target), rest[-2:], strict=True)
    )


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    name, options, pred, target, weight, upstream, ctx.scale, *ctx.needs = inputs
    ctx.formula = name, tuple(options)
    ctx.save_for_backward(pred, target, upstream, weight)


def _backward(ctx: Any, *second_order: Tensor) -> tuple[Tensor | None, ...]:
    def first_order(*inputs: Tensor) -> list[Tensor]:
        return [
            g for g, needed in zip(_by_reference(ctx.formula, ctx.scale, *inputs), ctx.needs, strict=False) if needed
        ]

    inputs = tuple(x for x in ctx.saved_tensors if x is not None)
    used = [g for g, needed in zip(second_order, ctx.needs, strict=True) if needed]
    by_pred, by_target, by_upstream, by_weight = (*pull_back(first_order, inputs, used), None)[:4]
    return None, None, by_pred, by_target, by_weight, by_upstream, None, None, None


_gradient = differentiable(
    define(
        "gradient(str name, float[] options, Tensor pred, Tensor target, Tensor? weight, Tensor upstream, float scale,"
        " bool by_pred, bool by_target) -> (Tensor, Tensor)",
        _kernel,
        _fake,
    ),
    _setup_context,
    _backward,
)
