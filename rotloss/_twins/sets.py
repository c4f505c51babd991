"""A formula between sets of boxes: all pairs, those that are not 0, and greedy suppression."""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import _inputs
from .._formulas import Formula
from .._torch import assume, exporting_to_onnx
from .rows import weighted_rows

_PAIRS_AT_ONCE = 2**20


def all_pairs(formula: Formula, a: Tensor, b: Tensor) -> Tensor:
    rows, columns = a.unsqueeze(-2), b.unsqueeze(-3)
    if torch.compiler.is_compiling():
        return weighted_rows(formula, rows, columns)
    slices = rows.split(max(1, _PAIRS_AT_ONCE // max(1, b.numel() // b.shape[-1])), -3)  # bounds the temporaries
    return torch.cat([weighted_rows(formula, part, columns) for part in slices], -2)


def nonzero_pairs(formula: Formula, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and the values of ``all_pairs``' non-zeros. It takes a byte for each of the other pairs too."""
    step = max(1, _PAIRS_AT_ONCE // max(1, b.numel() // b.shape[-1]))
    slices = [a.detach()] if torch.compiler.is_compiling() else a.detach().split(step, -2)
    indices = torch.cat([all_pairs(formula, part, b.detach()).bool() for part in slices], -2).nonzero().T
    assume(indices.shape[1] <= 2**62)  # a tracer's own bound, a product of two unknown sizes, would overflow in ONNX
    return indices, weighted_rows(formula, *paired_boxes(a, b, indices))


def paired_boxes(a: Tensor, b: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """The two boxes of each listed pair. Half precision is left first, as the pairs' gradients are summed."""
    *lead, row, column = indices.unbind()
    return _inputs.promoted(a)[(*lead, row)], _inputs.promoted(b)[(*lead, column)]


class Suppression(NamedTuple):
    keep: Tensor  # the rows that stay, best score first
    leader_rows: Tensor  # for each row: the best kept row that removes it, itself if it stays, or -1 if it is not valid


def in_a_graph() -> bool:
    """Is an exporter recording? torch 2.6 cannot tell that from compiling."""
    return exporting_to_onnx() or bool(getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)())


def _better(scores: Tensor) -> Tensor:
    """Does row i come before row j? Tied scores keep their order."""
    index = torch.arange(scores.shape[0], device=scores.device)
    return (scores[:, None] > scores) | ((scores[:, None] == scores) & (index[:, None] < index))


def best_first(scores: Tensor) -> Tensor:
    """A stable descending ``argsort``, which ONNX lacks."""
    if not in_a_graph():
        return scores.argsort(descending=True, stable=True)
    index = torch.arange(scores.shape[0], device=scores.device)
    return index.scatter(0, _better(scores).sum(0), index)


def suppress(formula: Formula, boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None) -> Suppression:
    if in_a_graph():
        return _suppress_in_a_graph(formula, boxes, scores, threshold, labels)
    order = best_first(scores)
    waiting = order[(boxes.isfinite().all(-1) & ~scores.isnan())[order]]
    keep, leader_rows = [waiting[:0]], torch.full_like(order, -1)
    while len(waiting):
        best, waiting = waiting[:1], waiting[1:]
        keep.append(best)
        goes = weighted_rows(formula, boxes[best], boxes[waiting]) > threshold
        if labels is not None:
            goes &= labels[waiting] == labels[best]
        leader_rows[torch.cat([best, waiting[goes]])] = best
        waiting = waiting[~goes]
    return Suppression(torch.cat(keep), leader_rows)


def _suppress_in_a_graph(
    formula: Formula, boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None
) -> Suppression:
    """``suppress`` with no Python loop, for export. It needs a few bytes for each pair of boxes.

    A box stays if no box that stays removes it. Applying that rule to all at once gets one more link of every chain
    right, so it settles, and on the greedy answer.
    """
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        raise RuntimeError("nms holds a loop, which a trace cannot record; use torch.onnx.export(..., dynamo=True)")
    valid = boxes.isfinite().all(-1) & ~scores.isnan()
    better, index = _better(torch.where(valid, scores, 0)), torch.arange(boxes.shape[0], device=boxes.device)
    rank = better.sum(0)
    order = index.scatter(0, rank, index)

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

    # A box's leader has the lowest rank among itself and the kept boxes that remove it.
    offers = torch.where(stays.gather(0, first) * removes > 0, rank.gather(0, first), rank.gather(0, second))
    leader_rows = order.gather(0, rank.scatter_reduce(0, second, offers, "amin"))
    return Suppression(order[stays[order] > 0], torch.where(valid, leader_rows, -1))
