"""The polar discretizer. The reference gives its second derivatives."""

from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._options import MAX_SAMPLES
from .._torch import is_direct
from ..reference.ellipse import polar_radii as reference
from .dispatch import define, differentiable, exporting_to_onnx, needs_reference, pull_back, require


def radii(boxes: Tensor, n: int) -> Tensor:
    direct = is_direct(boxes)
    if needs_reference(boxes) or (not direct and exporting_to_onnx()):
        return reference(boxes, n)
    if direct and not (torch.is_grad_enabled() and boxes.requires_grad):
        return _native.polar(boxes, n)
    result: Tensor = _radii(boxes, n)
    return result


def _kernel(boxes: Tensor, n: int, upstream: Tensor | None = None) -> Tensor:
    require(boxes.shape[-1:] == (5,) and boxes.dtype in (torch.float32, torch.float64) and 1 <= n <= MAX_SAMPLES)
    if upstream is not None:
        require(
            (upstream.shape, upstream.dtype, upstream.device) == ((*boxes.shape[:-1], n), boxes.dtype, boxes.device)
        )
    return _native.polar(boxes, n, upstream)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    boxes, ctx.n, *upstream = inputs
    ctx.save_for_backward(boxes, *upstream)


def _by_reference(boxes: Tensor, n: int, upstream: Tensor) -> Tensor:
    return pull_back(lambda x: reference(x, n), (boxes,), upstream)[0]


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
    (boxes,) = ctx.saved_tensors
    return (_by_reference if needs_reference(boxes, upstream) else _gradient)(boxes, ctx.n, upstream), None


def _second_order(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, Tensor]:
    by_boxes, by_upstream = pull_back(lambda x, g: _by_reference(x, ctx.n, g), ctx.saved_tensors, upstream)
    return by_boxes, None, by_upstream


_gradient = differentiable(
    define(
        "polar_gradient(Tensor boxes, int n, Tensor upstream) -> Tensor",
        _kernel,
        lambda boxes, n, upstream: boxes.new_empty(boxes.shape),
    ),
    _setup_context,
    _second_order,
)

_radii = differentiable(
    define("polar(Tensor boxes, int n) -> Tensor", _kernel, lambda boxes, n: boxes.new_empty((*boxes.shape[:-1], n))),
    _setup_context,
    _backward,
)
