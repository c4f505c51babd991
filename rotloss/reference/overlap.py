"""Overlap scores and greedy suppression."""

from typing import Any

import torch
from torch import Tensor

from .. import _inputs, _options
from . import exact
from .pair import in_forward_mode
from .rows import evaluate

_PAIRS_AT_ONCE = 2**20


def jiou(a: Tensor, b: Tensor, *, n: int | None = None, center_weight: float = 1.0) -> Tensor:
    """The twin of :func:`rotloss.jiou`."""
    return evaluate(_options.jiou(n, center_weight, as_score=True), a, b, names=("a", "b"))


def box_iou(a: Tensor, b: Tensor, *, aligned: bool = False, mode: str = "iou") -> Tensor:
    """The twin of :func:`rotloss.box_iou`."""
    formula = _options.aligned_overlap(_options.over_a(mode))
    if _options.flag("aligned", aligned):
        return evaluate(formula, a, b, names=("a", "b"))
    a, b = _inputs.pairwise(a, b)
    # Non-finite boxes stay out of the formula, where they would spoil the gradient of every box that they meet.
    bad_a, bad_b = ~a.isfinite().all(-1, keepdim=True), ~b.isfinite().all(-1, keepdim=True)
    rows, columns = torch.where(bad_a, 0, a).unsqueeze(-2), torch.where(bad_b, 0, b).unsqueeze(-3)
    if torch.compiler.is_compiling():
        result = exact.iou(rows, columns, *formula[1])
    else:  # in slices, to bound the temporaries
        slices = rows.split(max(1, _PAIRS_AT_ONCE // max(1, b.numel() // 5)), -3)
        result = torch.cat([exact.iou(part, columns, *formula[1]) for part in slices], -2)
    if in_forward_mode():
        return torch.mul(result, torch.where(bad_a | bad_b.mT, torch.nan, 1))
    spoiled: Tensor = _Spoil.apply(result, a, b, bad_a | bad_b.mT)
    return spoiled


class _Spoil(torch.autograd.Function):
    """Puts NaN at the bad pairs, and in the gradient of both boxes of each bad pair that is used."""

    generate_vmap_rule = True

    @staticmethod
    def forward(result: Tensor, a: Tensor, b: Tensor, bad: Tensor) -> Tensor:
        return torch.where(bad, torch.nan, result)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(inputs[3])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        poison = torch.where(ctx.saved_tensors[0] & (upstream != 0), torch.nan, torch.zeros_like(upstream))
        for_a, for_b = (torch.stack([poison.sum(dim)] * 5, -1) for dim in (-1, -2))
        return upstream, for_a, for_b, None


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None) -> Tensor:
    """The twin of :func:`rotloss.nms`."""
    boxes, scores, threshold, labels = _inputs.detections(boxes, scores, iou_threshold, labels)
    order = scores.argsort(descending=True, stable=True)
    waiting = order[(boxes.isfinite().all(-1) & ~scores.isnan())[order]]
    kept = [waiting[:0]]
    while len(waiting):
        best, waiting = waiting[:1], waiting[1:]
        kept.append(best)
        goes = box_iou(boxes[best], boxes[waiting], aligned=True) > threshold
        waiting = waiting[~(goes if labels is None else goes & (labels[waiting] == labels[best]))]
    return torch.cat(kept)
