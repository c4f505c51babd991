"""Independent answers for the IoU of two boxes: shapely's, and an exact one that settles any disagreement with it."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import shapely

Box = Sequence[float]


def _corners(box: Box, origin: Box) -> list[tuple[Fraction, Fraction]]:
    x, y = Fraction(box[0]) - Fraction(origin[0]), Fraction(box[1]) - Fraction(origin[1])
    w, h = abs(Fraction(box[2])) / 2, abs(Fraction(box[3])) / 2
    cos, sin = Fraction(math.cos(box[4])), Fraction(math.sin(box[4]))
    return [(x + u * cos - v * sin, y + u * sin + v * cos) for u, v in ((-w, -h), (w, -h), (w, h), (-w, h))]


def rectangle(box: Box, origin: Box = (0, 0)) -> shapely.Polygon:
    return shapely.Polygon([(float(x), float(y)) for x, y in _corners(box, origin)])


def ellipse(box: Box, vertices: int = 1024) -> shapely.Polygon:
    """The inscribed ellipse, centred on the origin."""
    t = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    points = (box[2] / 2 * np.cos(t) + 1j * box[3] / 2 * np.sin(t)) * np.exp(1j * box[4])
    return shapely.Polygon(np.stack([points.real, points.imag], -1))


def polygon_iou(a: shapely.Polygon, b: shapely.Polygon) -> float:
    if not (a.area and b.area):
        return 0.0
    shared = a.intersection(b).area
    return shared / (a.area + b.area - shared)


def exact_iou(a: Box, b: Box) -> float:
    """Sutherland-Hodgman clipping in rational arithmetic. Only the sines and cosines are rounded, to float64."""
    if not (a[2] and a[3] and b[2] and b[3]):
        return 0.0
    polygon, window = _corners(a, b), _corners(b, b)
    total = _area(polygon) + _area(window)
    for (x0, y0), (x1, y1) in zip(window, window[1:] + window[:1], strict=True):
        depth = [(x1 - x0) * (y - y0) - (y1 - y0) * (x - x0) for x, y in polygon]
        clipped = []
        for i, (x, y) in enumerate(polygon):
            if (depth[i - 1] >= 0) != (depth[i] >= 0):
                t = depth[i] / (depth[i] - depth[i - 1])
                clipped.append((x + t * (polygon[i - 1][0] - x), y + t * (polygon[i - 1][1] - y)))
            if depth[i] >= 0:
                clipped.append((x, y))
        polygon = clipped
    shared = _area(polygon)
    return float(shared / (total - shared))


def _area(polygon: list[tuple[Fraction, Fraction]]) -> Fraction:
    return sum((polygon[i - 1][0] * y - polygon[i - 1][1] * x for i, (x, y) in enumerate(polygon)), Fraction()) / 2


def iou_error(value: float, a: Box, b: Box, tolerance: float) -> float:
    """How far ``value`` is from the IoU. Shapely itself fails on some coincident edges, so it can only acquit."""
    error = abs(value - polygon_iou(rectangle(a, b), rectangle(b, b)))
    return error if error <= tolerance else abs(value - exact_iou(a, b))
