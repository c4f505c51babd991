"""Pairwise overlap. Backward computes it again instead of storing anything of the matrix's size."""

from typing import Any

import torch
from torch import Tensor

from .. import _native
from .dispatch import define, differentiable, is_direct, require, require_boxes


def overlap(a: Tensor, b: Tensor, over_a: bool) -> Tensor:
    if is_direct(a, b) and not (torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)):
        return _native.pairwise(a, b, over_a)
    result: Tensor = _overlap(a, b, over_a)
    return result


def _kernel(a: Tensor, b: Tensor, over_a: bool, upstream: Tensor | None = None, by_b: bool = False) -> Tensor:
    require_boxes(a, b, upstream)
    require(a.ndim == b.ndim >= 2 and a.shape[:-2] == b.shape[:-2] and b.shape[-1] == 5)
    return _native.pairwise(a, b, over_a, upstream, by_b)


def _setup_context(ctx: Any, inputs: tuple[Tensor, Tensor, bool], output: Tensor) -> None:
    a, b, ctx.over_a = inputs
    ctx.save_for_backward(a, b)


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    a, b = ctx.saved_tensors
    needs = ctx.needs_input_grad
    return *(_gradient(a, b, ctx.over_a, upstream, by_b) if needs[by_b] else None for by_b in (False, True)), None


_gradient = differentiable(
    define(
        "pairwise_gradient(Tensor a, Tensor b, bool over_a, Tensor upstream, bool by_b) -> Tensor",
        _kernel,
        lambda a, b, over_a, upstream, by_b: a.new_empty((b if by_b else a).shape),
    )
)

_overlap = differentiable(
    define(
        "pairwise(Tensor a, Tensor b, bool over_a) -> Tensor",
        _kernel,
        lambda a, b, over_a: a.new_empty((*a.shape[:-1], b.shape[-2])),
    ),
    _setup_context,
    _backward,
)
