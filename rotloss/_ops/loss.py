"""Every row-wise loss. One pass of a kernel gives the value and the gradients; backward only scales them."""

from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from .. import _inputs, _native, _reduction
from .._options import Formula
from ..reference import rows as reference
from .dispatch import define, differentiable, is_direct, needs_reference, require, require_boxes


def evaluate(
    formula: Formula,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str = "none",
    avg_factor: float | Tensor | None = None,
    names: tuple[str, str] = ("pred", "target"),
) -> Tensor:
    pred, target = _inputs.aligned(pred, target, names)
    if weight is not None:
        weight = _inputs.weights(weight, pred)
    divisor = _reduction.divisor(pred, reduction, avg_factor)

    if needs_reference(pred) or (weight is not None and weight.requires_grad and is_grad_enabled()):
        return _reduction.reduce(reference.weighted_rows(formula, pred, target, weight), divisor)
    gradients = (2 if target.requires_grad else 1 if pred.requires_grad else 0) if is_grad_enabled() else 0
    if not is_direct(pred, target, weight):
        return _reduction.reduce(_rows(*formula, pred, target, weight, gradients)[0], divisor)

    late = isinstance(divisor, Tensor)  # its number may be on a GPU, so the kernel only sums
    scale: Any = None if divisor is None else 1.0 if late else 1 / divisor
    value: Tensor
    if gradients:
        value = _apply_direct(pred, target, (formula, weight, scale, gradients))
    else:
        value = _native.loss(*formula, pred, target, weight, scale, 0)[0]
    return value / divisor if late else value  # type: ignore[operator]


class _Direct(torch.autograd.Function):
    """The eager path. The first backward pass hands the kernel's buffers over as the gradients, with no copy."""

    @staticmethod
    def forward(
        ctx: Any, pred: Tensor, target: Tensor, call: tuple[Formula, Tensor | None, float | None, int]
    ) -> Tensor:
        formula, weight, scale, gradients = call
        value, grad_pred, grad_target = _native.loss(*formula, pred, target, weight, scale, gradients)
        ctx.save_for_backward(pred, target, weight)
        ctx.state = [formula, scale, gradients, (grad_pred, grad_target)]
        return value

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        formula, scale, gradients, buffers = ctx.state
        ctx.state[3] = None
        if buffers is None or is_grad_enabled() or not is_direct(upstream):
            _, *buffers = _rows(*formula, *ctx.saved_tensors, gradients)
            factor = upstream.unsqueeze(-1) if scale is None else upstream * scale
            return buffers[0] * factor, buffers[1] * factor if gradients > 1 else None, None
        if scale is None:
            for buffer in buffers[:gradients]:
                _native.scale_rows(buffer, upstream)
        elif not upstream.is_cpu or upstream.item() != 1:
            for buffer in buffers[:gradients]:
                buffer.mul_(upstream)
        return *buffers, None


# Function.apply's own Python layer only serves torch.func, which never gets here.
_apply_direct = super(torch.autograd.Function, _Direct).apply


def _kernel(
    name: str, options: list[float], pred: Tensor, target: Tensor, weight: Tensor | None, gradients: int
) -> tuple[Tensor, ...]:
    require_boxes(pred, target, weight)
    require(target.shape == pred.shape and (weight is None or weight.shape in (pred.shape, pred.shape[:-1])))
    outputs = _native.loss(name, tuple(options), pred, target, weight, None, gradients)
    return tuple(pred.new_empty((*pred.shape[:-1], 0)) if x is None else x for x in outputs)


def _fake(
    name: str, options: list[float], pred: Tensor, target: Tensor, weight: Tensor | None, gradients: int
) -> tuple[Tensor, ...]:
    lead = pred.shape[:-1]
    return pred.new_empty(lead), *(pred.new_empty((*lead, 5 if gradients > i else 0)) for i in range(2))


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    name, options, pred, target, weight, ctx.gradients = inputs
    ctx.formula = name, tuple(options)
    ctx.save_for_backward(pred, target, weight, *output[1:])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, upstream: Tensor | None, *second_order: Tensor | None) -> tuple[Tensor | None, ...]:
    pred, target, weight, *saved = ctx.saved_tensors
    needs = ctx.needs_input_grad[2:5]
    # The gradients are outputs, so that differentiating them arrives here instead of passing for 0.
    second = [x if i < ctx.gradients else None for i, x in enumerate(second_order)]
    if any(needs[2:]) or any(x is not None for x in second):
        inputs = (pred, target) if weight is None else (pred, target, weight)
        by_pred, by_target, *by_weight = reference.pull_back(ctx.formula, inputs, (upstream, *second))
        return None, None, by_pred, by_target, by_weight[0] if by_weight else None, None
    if upstream is None:
        return (None,) * 6
    if ctx.gradients < 1 + needs[1]:  # a graph may have been traced without gradients
        _, *saved = _rows(*ctx.formula, pred, target, weight, 1 + needs[1])
    grads = [x * upstream.unsqueeze(-1) if needed else None for x, needed in zip(saved, needs, strict=False)]
    return None, None, *grads, None, None


def _under_vmap(
    name: str, options: list[float], pred: Tensor, target: Tensor, weight: Tensor | None, gradients: int
) -> Any:
    if gradients:
        return _rows(name, options, pred, target, weight, gradients)
    # Batched tensors hide whether they require gradients. Unwrapped, they show it.
    nothing = pred.new_empty((*pred.shape[:-1], 0))
    return evaluate((name, tuple(options)), pred, target, weight), nothing, nothing


_rows = differentiable(
    define(
        "loss(str name, float[] options, Tensor pred, Tensor target, Tensor? weight, int gradients)"
        " -> (Tensor, Tensor, Tensor)",
        _kernel,
        _fake,
    ),
    _setup_context,
    _backward,
    under_vmap=_under_vmap,
)
