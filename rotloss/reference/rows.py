"""The rules that all losses share: weights, rows of weight 0, and non-finite boxes."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .. import _inputs, _reduction
from .._options import Formula
from . import ellipse, exact, gaussian
from .pair import poisoned
from .smooth_l1 import smooth_l1

_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "jiou": ellipse.jiou,
    "jiou_sampled": ellipse.jiou_sampled,
    "gwd": gaussian.gwd,
    "kld": gaussian.kld,
    "probiou": gaussian.probiou,
    "kfiou": gaussian.kfiou,
    "iou": exact.iou,
    "giou": exact.giou,
    "diou": exact.diou,
    "smooth_l1": smooth_l1,
}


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
    divisor = _reduction.divisor(pred, reduction, avg_factor)
    weight = None if weight is None else _inputs.weights(weight, pred)
    return _reduction.reduce(weighted_rows(formula, pred, target, weight), divisor)


def weighted_rows(formula: Formula, pred: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    name, options = formula
    per_column = name == "smooth_l1"
    if weight is not None:
        if weight.ndim < pred.ndim:
            weight = weight.unsqueeze(-1)
        elif not per_column:
            weight = weight.mean(-1, keepdim=True)
        used = (weight != 0).any(-1, keepdim=True)
        if weight.requires_grad:  # a weight of 0 has a gradient of its own, the row's loss
            used = used | (pred.isfinite() & target.isfinite()).all(-1, keepdim=True)
        pred, target, weight = torch.where(used, pred, 1), torch.where(used, target, 1), torch.where(used, weight, 0)
    value = _FORMULAS[name](pred, target, *options)
    if weight is not None:
        value = value * (weight if per_column else weight.squeeze(-1))
    return poisoned(value.sum(-1) if per_column else value, pred, target)


def pull_back(formula: Formula, inputs: Sequence[Tensor], upstream: Sequence[Tensor | None]) -> tuple[Tensor, ...]:
    """The derivatives that a kernel lacks. ``inputs`` are pred, target and perhaps weight. ``upstream`` holds the
    gradients of a kernel's three outputs: the rows, and their gradients by pred and by target."""

    def outputs(pred: Tensor, target: Tensor, weight: Tensor | None = None) -> list[Tensor]:
        rows, gradients, *_ = torch.func.vjp(lambda p, t: weighted_rows(formula, p, t, weight), pred, target)
        every = rows, *gradients(torch.ones_like(rows))
        return [x for x, g in zip(every, upstream, strict=True) if g is not None]

    result: tuple[Tensor, ...] = torch.func.vjp(outputs, *inputs)[1]([g for g in upstream if g is not None])
    return result
