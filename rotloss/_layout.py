"""How two tensors of boxes with one rank pair up, in the three dimensions that a kernel has."""

from math import prod
from typing import NamedTuple

from torch import Tensor

from ._sizes import surely

# With fewer boxes on both sides a matrix's tiles are too empty to pay, except to spare a gradient for every pair.
_SMALLEST_MATRIX = 8


def pair_shape(pred: Tensor, target: Tensor, own_dims: int = 1) -> tuple[int, ...]:
    """The shape to which all but their last ``own_dims`` dimensions broadcast, if they do."""
    sizes = zip(pred.shape[:-own_dims], target.shape[:-own_dims], strict=True)
    return tuple([m if surely(n == 1) else n for n, m in sizes])


class Matrix(NamedTuple):
    """Pairs as ``(batch, n, m)``, where one tensor's boxes run along ``n`` and the other's along ``m``."""

    pair_shape: tuple[int, ...]  # as the caller sees it
    first_of_n: int  # its dimensions from this one on make up n
    first_of_m: int  # and from this one on, m
    shape: tuple[int, ...]  # (batch, n, m), or just (n, m) if that is pair_shape
    pred_axis: int  # 1 if pred runs along n, and 2 if along m

    def batched_shape(self, tensor: Tensor) -> tuple[int, ...]:
        """The tensor's shape once it is expanded along the batch."""
        return *self.pair_shape[: self.first_of_n], *tensor.shape[self.first_of_n :]

    def fold(self, tensor: Tensor) -> Tensor:
        """Boxes, or numbers for each pair, in the matrix's dimensions. A view wherever the strides allow one."""
        sizes, rank = tensor.shape, len(self.pair_shape)
        columns = sizes[rank:]
        if self.shape != self.pair_shape:
            n, m = prod(sizes[self.first_of_n : self.first_of_m]), prod(sizes[self.first_of_m : rank])
            tensor = tensor.expand(self.batched_shape(tensor)).reshape(self.shape[0], n, m, *columns)
        return tensor if tensor.shape[: len(self.shape)] == self.shape else tensor.expand(*self.shape, *columns)


def as_matrix(pred: Tensor, target: Tensor, shape: tuple[int, ...], backward: bool = False) -> Matrix | None:
    """None unless one tensor repeats along the last dimensions. The other may repeat along those before them."""
    pred_from, target_from = _repeats_from(pred, len(shape)), _repeats_from(target, len(shape))
    pred_is_n = pred_from <= target_from
    first_of_m = min(pred_from, target_from)
    first_of_n = _repeats_from(target if pred_is_n else pred, first_of_m)
    batch, n, m = prod(shape[:first_of_n]), prod(shape[first_of_n:first_of_m]), prod(shape[first_of_m:])
    pays = max(n, m) >= _SMALLEST_MATRIX or (backward and n > 1)
    if batch * n == 0 or m < 2 or not pays:
        return None
    return Matrix(shape, first_of_n, first_of_m, shape if shape == (n, m) else (batch, n, m), 1 if pred_is_n else 2)


def _repeats_from(boxes: Tensor, end: int) -> int:
    """Where the run of dimensions of size 1 that stops just before ``end`` begins."""
    sizes = boxes.shape
    while end and sizes[end - 1] == 1:
        end -= 1
    return end
