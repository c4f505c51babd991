"""The polar discretizer."""

from typing import Any

from torch import Tensor

from .. import _native
from .dispatch import define, differentiable, require, require_boxes


def _kernel(boxes: Tensor, directions: Tensor, upstream: Tensor | None = None) -> Tensor:
    require_boxes(boxes, directions, upstream)
    require(directions.shape[:-1] == (2,))
    require(upstream is None or upstream.shape == (*boxes.shape[:-1], directions.shape[1]))
    return _native.polar(boxes, directions, upstream)


def _setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
    return _gradient(*ctx.saved_tensors, upstream), None


_gradient = differentiable(
    define(
        "polar_gradient(Tensor boxes, Tensor directions, Tensor upstream) -> Tensor",
        _kernel,
        lambda boxes, directions, upstream: boxes.new_empty(boxes.shape),
    ),
    unbatched=(1,),
)

radii = differentiable(
    define(
        "polar(Tensor boxes, Tensor directions) -> Tensor",
        _kernel,
        lambda boxes, directions: boxes.new_empty((*boxes.shape[:-1], directions.shape[1])),
    ),
    _setup_context,
    _backward,
    unbatched=(1,),
)
