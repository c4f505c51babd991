"""IoU of quadrilaterals. Labels need not be rectangles, and shapely takes ten times as long over each pair."""

import numpy as np
import shapely
from bwpdet.types import Array
from numpy.typing import NDArray

Indices = NDArray[np.int64]

_CHUNK = 2048  # pairs whose temporaries fit in the cache
_FAR = 2.0**20


def _untangle(corners: Array) -> Array:
    """`(N, 4, 2)` corners as `(2, 4, N)`, with those that were given crosswise in their order around the outline."""
    points = np.array(corners.T, order="C")
    dx, dy = np.roll(points, -1, axis=1) - points
    turns = dx * np.roll(dy, -1, axis=0) - dy * np.roll(dx, -1, axis=0)
    crossed = ((turns > 0).sum(axis=0) == 2) & ((turns < 0).sum(axis=0) == 2)
    tangled = points[..., crossed]
    x, y = tangled - tangled.mean(axis=1, keepdims=True)
    points[..., crossed] = np.take_along_axis(tangled, np.arctan2(y, x).argsort(axis=0)[None], axis=1)
    return points


def _area(points: Array) -> Array:
    (x0, x1, x2, x3), (y0, y1, y2, y3) = points
    return np.asarray(np.abs((x2 - x0) * (y3 - y1) - (x3 - x1) * (y2 - y0)) / 2)


def _edges(points: Array) -> tuple[Array, ...]:
    """Each edge's left and right end, its height at the left end, its slope, and its direction along x."""
    (x, y), (next_x, next_y) = points, np.roll(points, -1, axis=1)
    run = next_x - x
    slope = (next_y - y) / np.where(np.abs(run) < 1e-100, np.inf, run)
    return np.minimum(x, next_x), np.maximum(x, next_x), np.where(run > 0, y, next_y), slope, np.sign(run)


def _shared_area(first: Array, second: Array) -> Array:
    """Half the signed sum, over all pairs of edges, of the area between the two where one lies above the other.

    Two intervals [a, b] and [c, d] share (|a - d| + |b - c| - |a - c| - |b - d|) / 2, and this is its integral along x.
    It has no special cases, so shared edges and concave outlines need no care.
    """
    origin = first[:, :1]
    left1, right1, y1, slope1, sign1 = (part[:, None] for part in _edges(first - origin))
    left2, right2, y2, slope2, sign2 = _edges(second - origin)
    left = np.maximum(left1, left2)
    width = np.maximum(np.minimum(right1, right2) - left, 0)
    start = (y1 + slope1 * (left - left1)) - (y2 + slope2 * (left - left2))
    end = start + (slope1 - slope2) * width
    total = np.abs(start) + np.abs(end)
    gap = total + 2 * np.minimum(start * end, 0) / (total + 1e-300)  # twice the mean distance, also if they cross
    return np.asarray(np.abs((sign1 * sign2 * width * gap).sum(axis=(0, 1))) / 4)


def _envelopes(low: Array, high: Array, groups: Indices) -> NDArray[np.object_]:
    """The diagonals of bounding boxes, with each group moved clear of the others."""
    ends = np.stack([low.T, high.T], axis=1).clip(-_FAR, _FAR)
    ends[..., 0] += 4 * _FAR * groups[:, None]
    return np.asarray(shapely.linestrings(ends))


def overlapping_pairs(
    first: Array, first_groups: Indices, second: Array, second_groups: Indices, lowest: float
) -> tuple[Indices, Indices, Array]:
    """The indices and IoU of the pairs of `(N, 4, 2)` outlines that share a group and have an IoU above `lowest`."""
    a, b = _untangle(first), _untangle(second)
    a_low, a_high, b_low, b_high = a.min(axis=1), a.max(axis=1), b.min(axis=1), b.max(axis=1)
    i, j = shapely.STRtree(_envelopes(b_low, b_high, second_groups)).query(_envelopes(a_low, a_high, first_groups))
    a_area, b_area = _area(a)[i], _area(b)[j]
    bounds = np.minimum(a_high[:, i], b_high[:, j]) - np.maximum(a_low[:, i], b_low[:, j])
    most, total = np.minimum(bounds.prod(axis=0), np.minimum(a_area, b_area)), a_area + b_area
    possible = most > 0.99 * lowest * (total - most)
    i, j, total = i[possible], j[possible], total[possible]
    shared = np.empty(len(i))
    for start in range(0, len(i), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        shared[chunk] = _shared_area(a.take(i[chunk], axis=2), b.take(j[chunk], axis=2))
    iou = (shared / (total - shared)).round(12)  # so that exactly a half does not pass 0.5 by a rounding error
    above = iou > lowest
    return i[above], j[above], iou[above]
