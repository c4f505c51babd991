"""The polar discretizer. One operator gives its radii and another their gradient. The twin differentiates that."""

from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._options import MAX_SAMPLES
from .._twins import ellipse as twin
from .registration import define, differentiable, pull_back, require
from .routes import Route, route_of_values


def radii(boxes: Tensor, n: int) -> Tensor:
    """For checked boxes in float32 or float64."""
    route = route_of_values(boxes, (boxes,))
    if route is Route.TWIN:
        return twin.polar_radii(boxes, n)
    if route is Route.DIRECT and not (torch.is_grad_enabled() and boxes.requires_grad):
        return _native.polar_radii(boxes, n)
    result: Tensor = _radii_operator(boxes, n)
    return result


def _require_boxes(boxes: Tensor, n: int) -> None:
    require(boxes.shape[-1:] == (5,) and boxes.dtype in (torch.float32, torch.float64) and 1 <= n <= MAX_SAMPLES)


def _radii_kernel(boxes: Tensor, n: int) -> Tensor:
    _require_boxes(boxes, n)
    return _native.polar_radii(boxes, n)


def _gradient_kernel(boxes: Tensor, n: int, upstream: Tensor) -> Tensor:
    _require_boxes(boxes, n)
    require((upstream.shape, upstream.dtype, upstream.device) == ((*boxes.shape[:-1], n), boxes.dtype, boxes.device))
    return _native.polar_gradient(boxes, n, upstream)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    """For both operators: it saves the boxes, and the upstream gradient if there is one."""
    boxes, ctx.n, *upstream = inputs
    ctx.save_for_backward(boxes, *upstream)


def _gradient_by_twin(boxes: Tensor, n: int, upstream: Tensor) -> Tensor:
    return pull_back(lambda x: twin.polar_radii(x, n), (boxes,), upstream)[0]


def _radii_backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
    (boxes,) = ctx.saved_tensors
    if route_of_values(boxes, (boxes, upstream)) is Route.TWIN:
        return _gradient_by_twin(boxes, ctx.n, upstream), None
    return _gradient_operator(boxes, ctx.n, upstream), None


def _gradient_backward(ctx: Any, second_upstream: Tensor) -> tuple[Tensor, None, Tensor]:
    def gradient(boxes: Tensor, upstream: Tensor) -> Tensor:
        return _gradient_by_twin(boxes, ctx.n, upstream)

    by_boxes, by_upstream = pull_back(gradient, ctx.saved_tensors, second_upstream)
    return by_boxes, None, by_upstream


_radii_operator = differentiable(
    define(
        "polar(Tensor boxes, int n) -> Tensor",
        kernel=_radii_kernel,
        fake=lambda boxes, n: boxes.new_empty((*boxes.shape[:-1], n)),
    ),
    setup_context=_setup_context,
    backward=_radii_backward,
)

_gradient_operator = differentiable(
    define(
        "polar_gradient(Tensor boxes, int n, Tensor upstream) -> Tensor",
        kernel=_gradient_kernel,
        fake=lambda boxes, n, upstream: boxes.new_empty(boxes.shape),
    ),
    setup_context=_setup_context,
    backward=_gradient_backward,
)
