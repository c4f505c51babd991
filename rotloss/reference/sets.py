"""A formula between sets of boxes: all pairs, and greedy suppression."""

import torch
from torch import Tensor

from .. import _inputs
from .._formulas import Formula
from .rows import weighted_rows

_PAIRS_AT_ONCE = 2**20


def all_pairs(formula: Formula, a: Tensor, b: Tensor) -> Tensor:
    rows, columns = a.unsqueeze(-2), b.unsqueeze(-3)
    if torch.compiler.is_compiling():
        return weighted_rows(formula, rows, columns)
    slices = rows.split(max(1, _PAIRS_AT_ONCE // max(1, b.numel() // b.shape[-1])), -3)  # bounds the temporaries
    return torch.cat([weighted_rows(formula, part, columns) for part in slices], -2)


def keep(formula: Formula, boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None) -> Tensor:
    if getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)():  # torch 2.6 cannot tell them apart
        return keep_in_a_graph(formula, boxes, scores, threshold, labels)
    order = scores.argsort(descending=True, stable=True)
    waiting = order[(boxes.isfinite().all(-1) & ~scores.isnan())[order]]
    kept = [waiting[:0]]
    while len(waiting):
        best, waiting = waiting[:1], waiting[1:]
        kept.append(best)
        goes = weighted_rows(formula, boxes[best], boxes[waiting]) > threshold
        waiting = waiting[~(goes if labels is None else goes & (labels[waiting] == labels[best]))]
    return torch.cat(kept)


def keep_in_a_graph(formula: Formula, boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None) -> Tensor:
    """``keep`` with no Python loop, for export. It needs a few bytes for each pair of boxes.

    A box stays if no box that stays removes it. Applying that rule to all at once gets one more link of every chain
    right, so it settles, and on the greedy answer.
    """
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        raise RuntimeError("nms holds a loop, which a trace cannot record; use torch.onnx.export(..., dynamo=True)")
    valid = boxes.isfinite().all(-1) & ~scores.isnan()
    scores, index = torch.where(valid, scores, 0), torch.arange(boxes.shape[0], device=boxes.device)
    better = (scores[:, None] > scores) | ((scores[:, None] == scores) & (index[:, None] < index))
    order = index.scatter(0, better.sum(0), index)

    # Only pairs whose upright bounds meet are worth the formula.
    x, y, w, h, angle = (boxes[:, i] for i in (range(5) if boxes.shape[1] == 5 else _inputs.FOOTPRINT))
    w, h, cos, sin = w.abs() * 0.50001, h.abs() * 0.50001, angle.cos().abs(), angle.sin().abs()
    near = better if labels is None else better & (labels[:, None] == labels)
    for centre, reach in ((x, w * cos + h * sin), (y, w * sin + h * cos)):
        near = near & ((centre[:, None] - centre).abs() <= reach[:, None] + reach)
    first, second = (column.clone() for column in near.nonzero().unbind(1))  # a loop takes no two views of one tensor
    removes = (weighted_rows(formula, boxes[first], boxes[second]) > threshold).float()
    allowed = valid.float()

    def step(stays: Tensor, changes: Tensor) -> tuple[Tensor, Tensor]:
        removers = torch.zeros_like(stays).scatter_add(0, second, stays.gather(0, first) * removes)
        new = allowed * (removers == 0)
        return new, (new - stays).abs().sum()

    stays, _ = torch.while_loop(lambda _, changes: changes > 0, step, (allowed.clone(), allowed.sum()))
    return order[stays[order] > 0]
