"""Every formula on pairs of boxes.

Where each pair has boxes of its own, one pass of a kernel gives the values and also the gradients. Those are the early
gradients, and backward only multiplies them by the upstream gradient. Otherwise backward evaluates the pairs again,
which is gradient.py's job.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, float16, is_grad_enabled
from torch.compiler import is_compiling

from .. import _inputs, _native, _reduction
from .._backends import backend_of
from .._formulas import Formula, from_numbers
from .._layout import pair_shape
from .._native import Early, Gradients
from .._sizes import surely_equal
from .._torch import are_plain, bare_apply, has_saved_tensor_hooks, in_forward_mode, in_func_transform
from .._twins.rows import weighted_rows
from .gradient import InputGradients, Wanted, checked_pair_shape, fake_gradient, gradients, placeholder
from .registration import define, differentiable, require
from .routes import Route, route_of_values


def evaluate(
    formula: Formula,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str = "none",
    avg_factor: float | Tensor | None = None,
    names: tuple[str, str] = ("pred", "target"),
    by_twin: bool = False,
) -> Tensor:
    """Checks a loss's arguments and computes it. Errors call the boxes by ``names``. ``by_twin`` forgoes the kernel."""
    pred, target, weight, shape = _inputs.operands(pred, target, weight, names, formula.traits.width)
    divisor = _reduction.divisor(pred, shape, reduction, avg_factor)
    route = Route.TWIN if by_twin else route_of_values(pred, (pred, target, weight))
    return _follow(route, formula, pred, target, weight, shape, divisor)


def all_pairs(formula: Formula, a: Tensor, b: Tensor) -> Tensor:
    """``(..., N, M)`` values for checked ``(..., N, width)`` and ``(..., M, width)`` boxes."""
    route = route_of_values(a, (a, b))
    if route is Route.DIRECT and a.ndim == 2 and not ((a.requires_grad or b.requires_grad) and is_grad_enabled()):
        return _native.matrix_of_lists(formula, a, b)
    a, b = a.unsqueeze(-2), b.unsqueeze(-3)
    return _follow(route, formula, a, b, weight=None, shape=pair_shape(a, b), divisor=None)


def _follow(
    route: Route,
    formula: Formula,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    shape: tuple[int, ...],
    divisor: float | Tensor | None,
) -> Tensor:
    """Computes the values of checked operands by that route."""
    recording = is_grad_enabled()
    if route is Route.TWIN or (recording and weight is not None and weight.requires_grad):  # no kernel gives that one
        return _reduction.reduce(weighted_rows(formula, pred, target, weight), divisor)

    direct = route is Route.DIRECT
    # A divisor that is a tensor, or that a compiler may vary, stays out of the kernel.
    divides_afterwards = divisor is not None and (type(divisor) not in (int, float) or (not direct and is_compiling()))
    scale: Any = None if divisor is None else 1.0 if divides_afterwards else 1 / divisor
    differentiated = recording and (pred.requires_grad or target.requires_grad)

    value: Tensor
    if direct and not differentiated:
        value, _ = _native.values(formula, pred, target, weight, shape, scale, Early.NONE)
    elif direct:
        early = _choose_early(pred, target, shape)
        value = _apply_direct(pred, target, (formula, weight, shape, scale, early))
    else:
        # torch.func differentiates backward itself, and so could not use early gradients.
        early = _choose_early(pred, target, shape) if differentiated and not in_func_transform() else Early.NONE
        value, _, _ = _operator(formula.name, formula.options, pred, target, weight, scale, early)
    return value / divisor if divides_afterwards else value  # type: ignore[operator]


def _choose_early(pred: Tensor, target: Tensor, shape: tuple[int, ...]) -> int:
    """For boxes of which at least one side requires a gradient."""
    if not _can_be_early(pred, shape):
        return Early.NONE
    if not target.requires_grad:
        return Early.PRED
    return Early.BOTH if _can_be_early(target, shape) else Early.NONE


def _can_be_early(boxes: Tensor, shape: tuple[int, ...]) -> bool:
    """An early gradient has a row for each pair, which must not outgrow its boxes. In float16 it would underflow before
    a gradient scaler had multiplied it."""
    return boxes.dtype is not float16 and surely_equal(boxes.shape[:-1], shape)


# The backward pass of both routes


@dataclass(slots=True)
class _State:
    """What a forward pass leaves for backward, beside autograd's saved tensors.

    Those are ``pred``, ``target``, ``weight`` and then any early gradients that are not held here. Under saved-tensor
    hooks both routes save the same ones, since a checkpoint may take one route and then the other.
    """

    formula: Formula
    scale: float | None
    held: Gradients | None = None  # early gradients, spared the trip through autograd
    early_are_spent: bool = False  # they are scaled in place, so they serve only one backward pass


def _backward(ctx: Any, upstream: Tensor, wanted: Wanted) -> InputGradients:
    state: _State = ctx.state
    pred, target, weight, *early = ctx.saved_tensors
    early_suffice = len(early) >= (Early.BOTH if wanted.target else Early.PRED) and not wanted.weight
    if not early_suffice or state.early_are_spent or _backward_is_differentiated(upstream):
        return gradients(state.formula, pred, target, weight, upstream, state.scale or 1.0, wanted)

    by_pred, by_target = early[0] if wanted.pred else None, early[1] if wanted.target else None
    if are_plain((upstream, *early)) and all(x.is_contiguous() for x in early):
        # `data` is an alias with a version of its own, so changing it does not make autograd refuse the saved tensors.
        aliases = None if by_pred is None else by_pred.data, None if by_target is None else by_target.data
        return _scaled_in_place(state, aliases, upstream)
    return _scaled_copy(by_pred, upstream), _scaled_copy(by_target, upstream), None


def _backward_is_differentiated(upstream: Tensor) -> bool:
    """Then early gradients will not do, as they have no derivative."""
    return is_grad_enabled() or in_forward_mode((upstream,))


def _scaled_in_place(state: _State, early: Gradients, upstream: Tensor) -> InputGradients:
    state.held, state.early_are_spent = None, True
    by_pred, by_target = early
    if upstream.ndim or not backend_of(upstream).is_surely_one(upstream):
        by_pred = None if by_pred is None else _native.scale_gradient(state.formula, by_pred, upstream)
        by_target = None if by_target is None else _native.scale_gradient(state.formula, by_target, upstream)
    return by_pred, by_target, None


def _scaled_copy(early: Tensor | None, upstream: Tensor) -> Tensor | None:
    """0 times NaN or infinity is 0, as in the kernel."""
    if early is None:
        return None
    factor = upstream.unsqueeze(-1)
    return torch.where((early == 0) | (factor == 0), 0, early * factor)


# The direct route


class _Direct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pred: Tensor, target: Tensor, rest: tuple[Any, ...]) -> Tensor:
        formula, weight, shape, scale, early = rest  # as one argument, since autograd looks at each
        value, early_gradients = _native.values(formula, pred, target, weight, shape, scale, early)
        if early and not has_saved_tensor_hooks():
            ctx.state = _State(formula, scale, early_gradients)
            ctx.save_for_backward(pred, target, weight)
        else:
            ctx.state = _State(formula, scale)
            ctx.save_for_backward(pred, target, weight, *early_gradients[:early])
        return value

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> InputGradients:
        state: _State = ctx.state
        wants_pred, wants_target, _ = ctx.needs_input_grad
        if state.held and are_plain((upstream,)) and not _backward_is_differentiated(upstream):
            by_pred, by_target = state.held
            return _scaled_in_place(state, (by_pred if wants_pred else None, by_target), upstream)
        return _backward(ctx, upstream, Wanted(wants_pred, wants_target, weight=False))


_apply_direct = bare_apply(_Direct)


# The operator


def _kernel(
    name: str,
    options: list[float],
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    scale: float | None,
    early: int,
) -> tuple[Tensor, Tensor, Tensor]:
    formula = from_numbers(name, options)
    shape = checked_pair_shape(formula, pred, target, weight)
    require(all(boxes.shape[:-1] == shape for boxes in (pred, target)[:early]))
    value, (by_pred, by_target) = _native.values(formula, pred, target, weight, shape, scale, early)
    return (
        value,
        placeholder(pred) if by_pred is None else by_pred,
        placeholder(target) if by_target is None else by_target,
    )


def _fake(
    name: str,
    options: list[float],
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    scale: float | None,
    early: int,
) -> tuple[Tensor, Tensor, Tensor]:
    shape = pair_shape(pred, target) if scale is None else ()
    value = pred.new_empty(shape, dtype=_native.value_type(from_numbers(name, options), pred))
    return value, fake_gradient(pred, early >= Early.PRED), fake_gradient(target, early == Early.BOTH)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    name, options, pred, target, weight, scale, early = inputs
    _, *early_gradients = output
    ctx.mark_non_differentiable(*early_gradients)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(pred, target, weight, *early_gradients[:early])
    ctx.state = _State(from_numbers(name, options), scale)


def _operator_backward(ctx: Any, upstream: Tensor | None, *of_early_gradients: None) -> tuple[Tensor | None, ...]:
    wanted = Wanted(*ctx.needs_input_grad[2:5])  # after the name and the options
    by_tensors = (None, None, None) if upstream is None else _backward(ctx, upstream, wanted)
    return None, None, *by_tensors, None, None


def _on_batch(
    name: str,
    options: list[float],
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    scale: float | None,
    early: int,
) -> tuple[Tensor, ...]:
    """The rule for vmap. The kernel would sum over the mapped dimension too, so the sum is made here."""
    if early:  # only in a traced graph
        value, *early_gradients = _operator(name, options, pred, target, weight, None, early)
        early_gradients = [x if scale is None else x * scale for x in early_gradients]
    else:  # batched tensors hide whether they require gradients; unwrapped, they show it, so the route is chosen anew
        route = route_of_values(pred, (pred, target, weight))
        value = _follow(route, from_numbers(name, options), pred, target, weight, pair_shape(pred, target), None)
        early_gradients = [placeholder(pred), placeholder(target)]
    if scale is not None:
        value = (value.sum([*range(1, value.ndim)]) if value.ndim > 1 else value) * scale
    return value, *early_gradients


_operator = differentiable(
    define(  # `kept` is `early`
        "loss(str name, float[] options, Tensor pred, Tensor target, Tensor? weight, float? scale, int kept)"
        " -> (Tensor, Tensor, Tensor)",
        kernel=_kernel,
        fake=_fake,
    ),
    setup_context=_setup_context,
    backward=_operator_backward,
    on_batch=_on_batch,
)
