"""Two boxes as every geometric formula sees them, as in csrc/geometry/pair.h."""

from typing import NamedTuple

import torch
from torch import Tensor

# An ellipse or a Gaussian needs a width. Its half sides count as at least these shares of the longest half side and
# of the distance between the centres, and at least SMALLEST_UNIT, which keeps every formula within float32's range.
THINNEST, THINNEST_OF_DISTANCE, SMALLEST_UNIT = 1e-7, 1e-9, 1e-20


class Pair(NamedTuple):
    """Lengths are in multiples of ``unit``, which is a power of two, and about the longest half side."""

    unit: Tensor
    empty: Tensor  # has either box a side of 0?
    p1: Tensor  # half sides of the prediction
    p2: Tensor
    t1: Tensor  # half sides of the target
    t2: Tensor
    c: Tensor  # cosine and sine of the angle between them
    s: Tensor
    cos: Tensor  # cosine and sine of the target's angle
    sin: Tensor
    dx: Tensor  # the prediction's centre less the target's
    dy: Tensor

    def offsets(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The centre difference along the target's two axes, and along the prediction's."""
        x, y = self.cos * self.dx + self.sin * self.dy, self.cos * self.dy - self.sin * self.dx
        return x, y, self.c * x + self.s * y, self.c * y - self.s * x


def make_pair(pred: Tensor, target: Tensor, *, widen: bool) -> Pair:
    px, py, pw, ph, pa = pred.unbind(-1)
    tx, ty, tw, th, ta = target.unbind(-1)
    dx, dy = px - tx, py - ty
    pw, ph, tw, th = side(pw), side(ph), side(tw), side(th)
    empty = pw.minimum(ph).minimum(tw.minimum(th)) == 0
    longest = pw.maximum(ph).maximum(tw.maximum(th)) / 2
    least = (longest * THINNEST).maximum(dx.abs().maximum(dy.abs()) * THINNEST_OF_DISTANCE).clamp_min(SMALLEST_UNIT)
    unit = power_of_two_below(longest.maximum(least))
    half = 2 * unit
    p1, p2, t1, t2 = pw / half, ph / half, tw / half, th / half
    if widen:
        least = least.detach() / unit
        p1, p2, t1, t2 = p1.clamp_min(least), p2.clamp_min(least), t1.clamp_min(least), t2.clamp_min(least)

    # Subtracting the angles would round away the difference of two large ones.
    pc, ps, cos, sin = pa.cos(), pa.sin(), ta.cos(), ta.sin()
    c, s = pc * cos + ps * sin, ps * cos - pc * sin
    c = c + torch.where(s == 0, c.sign() - c, 0).detach()  # exactly 1 or -1 for parallel boxes
    return Pair(unit, empty, p1, p2, t1, t2, c, s, cos, sin, dx / unit, dy / unit)


def power_of_two_below(x: Tensor) -> Tensor:
    """A unit near ``x``, and a constant to autograd. Dividing by it rounds nothing, so boxes on a grid get the kernel's
    exact ratios, and a tie with a threshold goes the same way."""
    return (x.detach().log2() - 0.01).floor().exp2()  # the margin keeps the largest numbers' units finite


def magnitude(x: Tensor) -> Tensor:
    """``abs``, whose own second derivative crashes the tracer of torch 2.6."""
    return x * x.detach().sign()


def side(x: Tensor) -> Tensor:
    """A side's length. A subnormal one counts as 0, as in the kernels: its gradient would overflow."""
    return torch.where(x.abs() < torch.finfo(x.dtype).tiny, 0, magnitude(x))


def root(x: Tensor) -> Tensor:
    """The square root, with value and slope 0 at and below 0, where a distance has its minimum."""
    positive = x > 0
    return torch.where(positive, torch.where(positive, x, 1).sqrt(), 0)


def ratio_or_zero(a: Tensor, b: Tensor) -> Tensor:
    usable = b > 1e-30
    return torch.where(usable, a / torch.where(usable, b, 1), 0)


def spoiled(value: Tensor, bad: Tensor, *inputs: Tensor) -> Tensor:
    """``value`` with NaN where ``bad``, at which the ``inputs`` are not all finite. There, a derivative that is not 0
    becomes NaN in every number of every input, and one that is 0 stays 0.

    Any number but 0 overflows when it is multiplied by the largest three times, and infinity less infinity is NaN. So
    plain operations do it, in both directions and under every transform.
    """
    largest = torch.finfo(value.dtype).max
    total = inputs[0].sum(-1)
    for x in inputs[1:]:
        total = total + x.sum(-1)
    huge = total * largest * largest * largest
    return torch.where(bad, (huge - huge) * largest * largest * largest, value)
