"""What ``reduction`` and ``avg_factor`` mean, for the kernels and their twins alike."""

from math import prod

import torch
from torch import Tensor
from torch.compiler import is_compiling

from . import _inputs, _options

REDUCTIONS = ("mean", "sum", "none")


def divisor(
    pred: Tensor, shape: tuple[int, ...], reduction: str, avg_factor: float | Tensor | None
) -> float | Tensor | None:
    """What the sum of the pairs is divided by, or None if they are not summed. Never 0: no pairs give a loss of 0."""
    if reduction == "mean" and avg_factor is None:
        count = prod(shape)
        if type(count) is int and not is_compiling():
            return count or 1
        # As a tensor, because a tracer assumes that a size is not 0, and would drop the test.
        return pred.new_full((), count, dtype=_inputs.computed_type(pred)).clamp_min(1)
    _options.choice("reduction", reduction, REDUCTIONS)
    if reduction == "none":
        return None
    if avg_factor is None:
        return 1
    if reduction == "sum":
        raise ValueError("avg_factor needs reduction='mean', got reduction='sum'")
    if not isinstance(avg_factor, Tensor):
        factor = _options.number("avg_factor", avg_factor)
        return factor + (factor == 0)
    _inputs.check_tensor("avg_factor", avg_factor, None if avg_factor.is_cpu else pred)
    if avg_factor.numel() != 1:
        raise ValueError(f"avg_factor must hold one number, got shape {tuple(avg_factor.shape)}")
    total = avg_factor.reshape(()).to(_inputs.computed_type(pred))
    return torch.where(total == 0, 1, total)


def reduce(values: Tensor, divisor: float | Tensor | None) -> Tensor:
    return values if divisor is None else values.sum() / divisor
