"""Shapely's answers for the IoU of two boxes, or of their ellipses."""

import numpy as np
import shapely

from benchmarks.oracle import Box, corners, exact_iou


def rectangle(box: Box, origin: Box = (0, 0)) -> shapely.Polygon:
    return shapely.Polygon([(float(x), float(y)) for x, y in corners(box, origin)])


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


def iou_error(value: float, a: Box, b: Box, tolerance: float) -> float:
    """How far ``value`` is from the IoU. Shapely itself fails on some coincident edges, so it can only acquit."""
    error = abs(value - polygon_iou(rectangle(a, b), rectangle(b, b)))
    return error if error <= tolerance else abs(value - exact_iou(a, b))
