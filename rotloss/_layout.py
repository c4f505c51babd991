"""How two tensors of boxes with one rank pair up, in the three dimensions that a kernel has."""

from math import prod
from typing import NamedTuple

from torch import Tensor

# With fewer boxes on both sides a matrix's tiles are too empty to pay, except to spare a gradient for every pair.
_SMALLEST_MATRIX = 8


def pair_shape(pred: Tensor, target: Tensor, own_dims: int = 1) -> tuple[int, ...]:
    return tuple([m if n == 1 else n for n, m in zip(pred.shape[:-own_dims], target.shape[:-own_dims], strict=True)])


class Matrix(NamedTuple):
    """Pairs as ``(batch, n, m)``, where one tensor's boxes run along ``n`` and the other's along ``m``."""

    lead: tuple[int, ...]  # the pairs' own shape
    cuts: tuple[int, int]  # its first dimension in n, and in m
    shape: tuple[int, ...]  # (batch, n, m), or just (n, m) if that is the pairs' own
    pred_axis: int

    def batched_shape(self, x: Tensor) -> tuple[int, ...]:
        return *self.lead[: self.cuts[0]], *x.shape[self.cuts[0] :]

    def fold(self, x: Tensor) -> Tensor:
        """Boxes, or numbers for each pair, in the matrix's dimensions. A view wherever the strides allow one."""
        (i, j), rank = self.cuts, len(self.lead)
        shape = x.shape
        if self.shape != self.lead:
            x = x.expand(self.batched_shape(x)).reshape(
                self.shape[0], prod(shape[i:j]), prod(shape[j:rank]), *shape[rank:]
            )
        return x if x.shape[: len(self.shape)] == self.shape else x.expand(*self.shape, *shape[rank:])


def as_matrix(pred: Tensor, target: Tensor, lead: tuple[int, ...], backward: bool = False) -> Matrix | None:
    """None unless one tensor is repeated along the last dimensions. The other may be along those before them."""
    by_pred, by_target = _first_repeating(pred.shape, len(lead)), _first_repeating(target.shape, len(lead))
    j = min(by_pred, by_target)
    i = _first_repeating((target if j == by_pred else pred).shape, j)
    batch, n, m = prod(lead[:i]), prod(lead[i:j]), prod(lead[j:])
    if not batch * n or m < 2 or (max(n, m) < _SMALLEST_MATRIX and not (backward and n > 1)):
        return None
    return Matrix(lead, (i, j), lead if lead == (n, m) else (batch, n, m), 1 if j == by_pred else 2)


def _first_repeating(shape: tuple[int, ...], end: int) -> int:
    while end and shape[end - 1] == 1:
        end -= 1
    return end
