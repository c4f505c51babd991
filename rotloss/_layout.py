"""How two tensors of boxes with one rank pair up, in the three dimensions that a kernel has."""

from math import prod
from typing import NamedTuple

from torch import Tensor

# With fewer boxes on both sides, a matrix's tiles are too empty to pay.
_SMALLEST_MATRIX = 8


def pair_shape(pred: Tensor, target: Tensor) -> tuple[int, ...]:
    return tuple([m if n == 1 else n for n, m in zip(pred.shape[:-1], target.shape[:-1], strict=True)])


class Matrix(NamedTuple):
    """Pairs as ``(batch, n, m)``, where one tensor's boxes run along ``n`` and the other's along ``m``."""

    lead: tuple[int, ...]  # the pairs' own shape
    cuts: tuple[int, int]  # its first dimension in n, and in m
    pred_axis: int

    def sizes(self, shape: tuple[int, ...]) -> tuple[int, int, int]:
        i, j = self.cuts
        return prod(self.lead[:i]), prod(shape[i:j]), prod(shape[j : len(self.lead)])

    def batched_shape(self, x: Tensor) -> tuple[int, ...]:
        return *self.lead[: self.cuts[0]], *x.shape[self.cuts[0] :]

    def fold(self, x: Tensor) -> Tensor:
        """Boxes, or numbers for each pair, in the matrix's dimensions. A view wherever the strides allow one."""
        rest = x.shape[len(self.lead) :]
        folded = x.expand(self.batched_shape(x)).reshape(*self.sizes(x.shape), *rest)
        return folded.expand(*self.sizes(self.lead), *rest)


def as_matrix(pred: Tensor, target: Tensor, lead: tuple[int, ...]) -> Matrix | None:
    """None unless one tensor is repeated along the last dimensions. The other may be along those before them."""

    def first_repeating(x: Tensor, end: int) -> int:
        while end and x.shape[end - 1] == 1:
            end -= 1
        return end

    by_pred, by_target = first_repeating(pred, len(lead)), first_repeating(target, len(lead))
    j = min(by_pred, by_target)
    matrix = Matrix(lead, (first_repeating(target if j == by_pred else pred, j), j), 1 if j == by_pred else 2)
    batch, n, m = matrix.sizes(lead)
    return matrix if batch * n * m and m > 1 and max(n, m) >= _SMALLEST_MATRIX else None
