"""Other ways to write a rotated box. Plain PyTorch, differentiable, on any device."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from . import _inputs, _options
from ._profiling import profiled
from ._torch import in_func_transform
from ._twins.pair import spoiled

_TORCHVISION = {"CXCYWHR": "torchvision_cxcywhr", "XYWHR": "torchvision_xywhr", "XYXYXYXY": "torchvision_xyxyxyxy"}
_CORNERS = ("corners", "torchvision_xyxyxyxy")

FORMATS = ("rotloss", "xywhr", "corners", "opencv", "detectron2", *_TORCHVISION.values())
"""Those that can hold any rotated box."""
CONVENTIONS = ("le90", "le135", "oc")

_RADIANS_PER_UNIT = {
    "rotloss": 1.0,
    "xywhr": 1.0,
    "opencv": math.pi / 180,
    "detectron2": -math.pi / 180,
    "torchvision_cxcywhr": -math.pi / 180,
    "torchvision_xywhr": -math.pi / 180,
}


@profiled("box_convert")
def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Converts boxes between these formats, differentiably:

    - ``"rotloss"``, ``"xywhr"``: ``(cx, cy, w, h, radians)``, as in MMRotate and Ultralytics.
    - ``"corners"``: ``(..., 4, 2)`` points; ``(..., 8)`` is read too, as in DOTA. Any quadrilateral, in any order,
      becomes the smallest rectangle around it, with ``w`` along the side nearest in direction to its first edge.
    - ``"opencv"``: ``(cx, cy, w, h, degrees)``, the numbers of a ``cv2.RotatedRect``.
    - ``"detectron2"``, ``"torchvision_cxcywhr"``: ``(cx, cy, w, h, degrees)`` with the opposite sign.
    - ``"torchvision_xywhr"``: the same, with the first corner in place of the centre.
    - ``"torchvision_xyxyxyxy"``: the corners as ``(..., 8)``.
    - ``"xyxy"``: ``(left, top, right, bottom)``. As ``out_fmt``, the upright box around the rectangle or the corners.
    - ``"torchvision"``, as ``in_fmt``: the rotated format that a ``tv_tensors.BoundingBoxes`` carries.

    A row that is not finite stays so. Its gradient is NaN, or exactly 0 if its upstream gradient is.
    """
    _options.choice("in_fmt", in_fmt, (*FORMATS, "xyxy", "torchvision"))
    _options.choice("out_fmt", out_fmt, (*FORMATS, "xyxy"))
    if in_fmt == "torchvision" or _inputs.torchvision_format(boxes):
        in_fmt, boxes = _carried_format(boxes, in_fmt), boxes.as_subclass(Tensor)
    if in_fmt in _CORNERS:
        _inputs.check_tensor("boxes", boxes)
        boxes = boxes.as_subclass(Tensor) if hasattr(boxes, "canvas_size") else boxes  # torchvision's KeyPoints
        if boxes.shape[-1:] != (8,) and boxes.shape[-2:] != (4, 2):
            raise ValueError(f"boxes must have shape (..., 4, 2) or (..., 8) for {in_fmt!r}, got {tuple(boxes.shape)}")
        boxes = boxes.unflatten(-1, (4, 2)) if boxes.shape[-1] == 8 else boxes
    else:
        _inputs.check_boxes("boxes", boxes, width=4 if in_fmt == "xyxy" else 5)
    boxes = _inputs.promoted(boxes)
    if in_fmt == out_fmt or (in_fmt in _CORNERS and out_fmt in _CORNERS):
        converted = boxes.clone()
    else:
        converted = _box_by_box(lambda x: _converted(x, in_fmt, out_fmt), boxes, are_corners=in_fmt in _CORNERS)
    return converted.flatten(-2) if out_fmt == "torchvision_xyxyxyxy" else converted


def _carried_format(boxes: Tensor, in_fmt: str) -> str:
    name = _inputs.torchvision_format(boxes)
    if name is None:
        raise TypeError(f"boxes must be a BoundingBoxes for in_fmt='torchvision', got {type(boxes).__name__}")
    if (name, in_fmt) == ("XYXY", "xyxy"):
        return in_fmt
    if name not in _TORCHVISION:
        raise ValueError(f"boxes must have a rotated format, one of {', '.join(_TORCHVISION)}, got {name}")
    if in_fmt not in ("torchvision", _TORCHVISION[name]):
        raise ValueError(f"in_fmt must be 'torchvision' or {_TORCHVISION[name]!r} for {name} boxes, got {in_fmt!r}")
    return _TORCHVISION[name]


def _box_by_box(convert: Callable[[Tensor], Tensor], boxes: Tensor, are_corners: bool = False) -> Tensor:
    """Keeps boxes that are not finite out of ``convert``, whose backward would turn a gradient of 0 into NaN."""
    if not (torch.is_grad_enabled() and (boxes.requires_grad or in_func_transform())):  # vmap hides requires_grad
        return convert(boxes)
    rows = boxes.flatten(-2) if are_corners else boxes
    bad = ~rows.isfinite().all(-1, keepdim=True)
    converted = convert(torch.where(bad, 1, rows).view_as(boxes))
    return spoiled(converted.flatten(rows.ndim - 1), bad, rows.unsqueeze(-2)).view_as(converted)


def _converted(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Between two formats that differ. On both sides, corners are ``(..., 4, 2)``."""
    if out_fmt == "xyxy":
        corners = boxes if in_fmt in _CORNERS else _converted(boxes, in_fmt, "corners")
        return torch.cat([corners.amin(-2), corners.amax(-2)], -1)

    if in_fmt in _CORNERS:
        x, y, w, h, angle = _enclosing_rectangle(boxes)
    elif in_fmt == "xyxy":
        left, top, right, bottom = boxes.unbind(-1)
        x, y, w, h, angle = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top, torch.zeros_like(left)
    else:
        x, y, w, h, angle = boxes.unbind(-1)
        unit = _RADIANS_PER_UNIT[in_fmt]
        angle = angle.contiguous() if unit == 1 else angle * unit  # sine and cosine are slow on a strided column
    if in_fmt == "torchvision_xywhr":
        x, y = _point(x, y, w / 2, h / 2, angle)

    if out_fmt in _CORNERS:
        cos, sin, w, h = angle.cos(), angle.sin(), w.abs(), h.abs()
        ux, uy, vx, vy = w * cos, w * sin, h * sin, h * cos
        x1, y1, x2, y2 = ux - vx, uy + vy, ux + vx, uy - vy  # the two diagonals
        ends = (x1, y1, -0.5), (x2, y2, 0.5), (x1, y1, 0.5), (x2, y2, -0.5)
        corners = torch.stack([v for dx, dy, k in ends for v in (x.add(dx, alpha=k), y.add(dy, alpha=k))])
        return corners.view(4, 2, *x.shape).movedim((0, 1), (-2, -1)).contiguous()  # quicker than stacking last
    if out_fmt == "torchvision_xywhr":
        x, y = _point(x, y, -w / 2, -h / 2, angle)
    return torch.stack([x, y, w, h, angle / _RADIANS_PER_UNIT[out_fmt]], -1)


def _point(x: Tensor, y: Tensor, along: Tensor, across: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = angle.cos(), angle.sin()
    return x + (along * cos - across * sin), y + (along * sin + across * cos)


def _extents(xs: Tensor, ys: Tensor, angle: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The least and greatest coordinates of the points, along and across a direction."""
    cos, sin = angle.cos(), angle.sin()
    along, across = xs * cos + ys * sin, ys * cos - xs * sin
    return along.amin(0), along.amax(0), across.amin(0), across.amax(0)


def _enclosing_rectangle(corners: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The smallest one has a side on an edge of the convex hull, and every such edge joins two of the points."""
    xs, ys = corners.movedim((-1, -2), (0, 1)).contiguous()
    x, y = xs[0], ys[0]
    xs, ys = xs - x, ys - y
    dx, dy = (torch.cat([v[1:], v[2:] - v[1], v[3:] - v[2]]) for v in (xs, ys))
    angles = torch.atan2(dy, torch.where((dx == 0) & (dy == 0), 1, dx))

    left, right, bottom, top = _extents(xs.detach().unsqueeze(1), ys.detach().unsqueeze(1), angles.detach())
    best = angles.gather(0, ((right - left) * (top - bottom)).min(0, keepdim=True).indices)[0]
    angle = best + ((angles[0] - best) / (math.pi / 2)).round() * (math.pi / 2)

    left, right, bottom, top = _extents(xs, ys, angle)
    return *_point(x, y, (left + right) / 2, (bottom + top) / 2, angle), right - left, top - bottom, angle


@profiled("normalize_boxes")
def normalize_boxes(boxes: Tensor, convention: str) -> Tensor:
    """The same rectangles with sides of at least 0, written in one of MMRotate's conventions:

    - ``"le90"``: ``w >= h`` and the angle in ``[-pi/2, pi/2)``.
    - ``"le135"``: ``w >= h`` and the angle in ``[-pi/4, 3 pi/4)``.
    - ``"oc"``: the angle in ``[-pi/2, 0)``.

    It is differentiable as :func:`box_convert` is. Of the losses, only :func:`smooth_l1_loss` can tell the difference.
    """
    _options.choice("convention", convention, CONVENTIONS)
    _inputs.check_boxes("boxes", boxes)
    return _box_by_box(lambda x: _normalized(x, convention), _inputs.promoted(boxes))


def _normalized(boxes: Tensor, convention: str) -> Tensor:
    x, y, w, h, angle = boxes.unbind(-1)
    w, h = w.abs(), h.abs()
    angle = torch.where(angle.abs() > 2 * math.pi, angle.tan().atan(), angle)  # a remainder by pi would drift
    if convention == "oc":
        angle = _wrap(angle, -math.pi / 2)
        swap = angle >= 0
        angle = torch.where(swap, angle - math.pi / 2, angle)
    else:
        swap = w < h
        angle = _wrap(angle.add(swap, alpha=math.pi / 2), -math.pi / (2 if convention == "le90" else 4))
    return torch.stack([x, y, torch.where(swap, h, w), torch.where(swap, w, h), angle], -1)


def _wrap(angle: Tensor, low: float) -> Tensor:
    """Into ``[low, low + pi)``. An angle that is there already keeps its bits."""
    high = low + math.pi
    wrapped = torch.where((angle >= low) & (angle < high), angle, (angle - low).remainder(math.pi) + low)
    return torch.where(wrapped >= high, (wrapped - math.pi).clamp_min(low), wrapped)  # rounding can reach the end
