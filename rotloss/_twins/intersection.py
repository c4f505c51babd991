"""The exact area that two rectangles share, as in csrc/geometry/intersection.h. In B's frame it is the integral
around A's outline of ``clamp(x) d clamp(y)``, where the clamps are to B's extent."""

from typing import Any

import torch
from torch import Tensor

from .._torch import in_forward_mode, under_transform
from .pair import Pair

_PARALLEL = 1e-20  # the largest sine of two edges that count as parallel; in float16 it becomes 0, which serves too
_FAR = 4.0  # beyond the end of any edge, in a Pair's unit


def _crossing(gap: Tensor, slope: Tensor, rises: Tensor) -> Tensor:
    """How far along an edge it crosses a line that is ``gap`` away. An edge that is parallel to the line is taken to
    rise or fall ever so slightly, and so crosses it in the middle or far beyond an end."""
    parallel = slope.abs() <= _PARALLEL
    far = gap.detach().sign() * _FAR
    return torch.where(parallel, torch.where(rises, far, -far), gap / torch.where(parallel, 1, slope))


def _clip(
    x: Tensor, y: Tensor, c: Tensor, s: Tensor, a1: Tensor, a2: Tensor, b1: Tensor, b2: Tensor, tilt: float
) -> tuple[Tensor, Tensor, Tensor]:
    """For each edge of A, along a new first dimension: its share of the integral, and where it enters and leaves B.

    A has its centre at (x, y) and its axis along (c, s). A ``c`` or ``s`` of 0 counts as having the sign of ``tilt``.
    """
    dx, dy = torch.stack([-s, -c, s, c]), torch.stack([c, -s, -c, s])
    signed_c, signed_s = (torch.where(v.abs() <= _PARALLEL, tilt, v.detach()) for v in (c, s))
    rightwards = torch.stack([-signed_s, -signed_c, signed_s, signed_c]) > 0
    upwards = torch.stack([signed_c, -signed_s, -signed_c, signed_s]) > 0
    reach, half = torch.stack([a1, a2, a1, a2]), torch.stack([a2, a1, a2, a1])
    mid_x, mid_y = dy * reach, -dx * reach
    left, right, bottom, top = -b1 - x, b1 - x, -b2 - y, b2 - y
    first_x, last_x = torch.where(rightwards, left, right), torch.where(rightwards, right, left)
    first_y, last_y = torch.where(upwards, bottom, top), torch.where(upwards, top, bottom)
    start, stop = (_crossing(bound - mid_y, dy, upwards).clamp(-half, half) for bound in (first_y, last_y))
    # Not clamp, whose gradient in torch 2.6 is lost where start equals stop.
    enter, leave = (
        _crossing(bound - mid_x, dx, rightwards).maximum(start).minimum(stop) for bound in (first_x, last_x)
    )
    inside = (leave - enter) * (mid_x + dx * (enter + leave) / 2)
    return dy * ((enter - start) * first_x + inside + (stop - leave) * last_x), enter, leave


def _edges_inside(*frame: Tensor) -> tuple[Tensor, Tensor]:
    """The length of each edge of A inside B, and its moment about the edge's middle. Taking the mean over both tilts
    gives the symmetric subgradient where edges coincide."""
    x, y, c, s, a1, a2, b1, b2 = frame
    _, enter, leave = _clip(x, y, c, s, a1, a2, b1, b2, tilt=1.0)
    _, enter2, leave2 = _clip(x, y, c, s, a1, a2, b1, b2, tilt=-1.0)
    return ((leave - enter) + (leave2 - enter2)) / 2, ((leave**2 - enter**2) + (leave2**2 - enter2**2)) / 4


class _Area(torch.autograd.Function):
    """Autograd through the clip would divide rounding noise by the sine of nearly parallel edges. Instead: moving an
    edge changes the area by its outward speed, integrated over its part inside the other box."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, y: Tensor, c: Tensor, s: Tensor, p1: Tensor, p2: Tensor, t1: Tensor, t2: Tensor) -> Tensor:
        area = _clip(x, y, c, s, p1, p2, t1, t2, tilt=1.0)[0].sum(0)
        # A separating axis makes the area exactly 0, where the integral would leave rounding noise.
        cc, ss = c.abs(), s.abs()
        meet = (x.abs() - t1 < p1 * cc + p2 * ss) & (y.abs() - t2 < p1 * ss + p2 * cc)
        meet = (
            meet & ((c * x + s * y).abs() - p1 < t1 * cc + t2 * ss) & ((c * y - s * x).abs() - p2 < t1 * ss + t2 * cc)
        )
        return torch.where(meet, area.clamp_min(0).minimum(4 * torch.minimum(p1 * p2, t1 * t2)), 0)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs, output)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        slopes = _slopes(ctx.saved_tensors, ctx.needs_input_grad[6])
        return tuple(None if slope is None else slope * upstream for slope in slopes)


def _area_by_plain_operations(*inputs: Tensor) -> Tensor:
    """For forward mode and ``functionalize``, which cannot nest a custom function: the area at a detached copy of the
    inputs, plus the integral of its slopes from there to them. Gauss's two-point rule gets four derivatives right."""
    fixed = [x.detach() for x in inputs]
    area = _Area.forward(*fixed)
    dx, dy, _, _, *sides = (x - x0 for x, x0 in zip(inputs, fixed, strict=True))
    c0, s0 = fixed[2:4]
    turn = (inputs[3] * c0 - inputs[2] * s0).asin()
    steps, total = [dx, dy, turn, turn, *sides], area
    for t in (0.5 - 12**-0.5, 0.5 + 12**-0.5):
        at = [x0 + t * step for x0, step in zip(fixed, steps, strict=True)]
        cos, sin = (t * turn).cos(), (t * turn).sin()
        c, s = at[2:4] = c0 * cos - s0 * sin, s0 * cos + c0 * sin
        moves = dx, dy, -s * turn, c * turn, *sides
        for slope, move in zip(_slopes((*at, area), True), moves, strict=True):
            total = total + slope * move / 2
    return total


def _slopes(saved: tuple[Tensor, ...], by_target: bool) -> list[Any]:
    """The area's derivative by each of ``_Area``'s inputs."""
    x, y, c, s, p1, p2, t1, t2, area = saved
    length, moment = (v * (area > 0) for v in _edges_inside(x, y, c, s, p1, p2, t1, t2))
    forwards, sideways, by_angle = length[0] - length[2], length[1] - length[3], -moment.sum(0)
    by_place = [c * forwards - s * sideways, s * forwards + c * sideways, -s * by_angle, c * by_angle]
    by_pred = [*by_place, length[0] + length[2], length[1] + length[3]]
    if not by_target:
        return [*by_pred, None, None]
    other = _edges_inside(-(c * x + s * y), s * x - c * y, c, -s, t1, t2, p1, p2)[0] * (area > 0)
    return [*by_pred, other[0] + other[2], other[1] + other[3]]


def intersection_area(q: Pair) -> Tensor:
    x, y, _, _ = q.offsets()
    inputs = x, y, q.c, q.s, q.p1, q.p2, q.t1, q.t2
    if in_forward_mode(inputs) or under_transform("Functionalize"):
        return _area_by_plain_operations(*inputs)
    area: Tensor = _Area.apply(*inputs)
    return area
