"""A formula between sets of boxes: all pairs, and greedy suppression."""

import torch
from torch import Tensor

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
    order = scores.argsort(descending=True, stable=True)
    waiting = order[(boxes.isfinite().all(-1) & ~scores.isnan())[order]]
    kept = [waiting[:0]]
    while len(waiting):
        best, waiting = waiting[:1], waiting[1:]
        kept.append(best)
        goes = weighted_rows(formula, boxes[best], boxes[waiting]) > threshold
        waiting = waiting[~(goes if labels is None else goes & (labels[waiting] == labels[best]))]
    return torch.cat(kept)
