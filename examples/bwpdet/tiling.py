"""Cut a scene into overlapping square tiles."""

import math
from itertools import pairwise
from typing import NamedTuple


class Span(NamedTuple):
    """A tile along one axis. It answers for the objects centred from `low` to `high`."""

    start: int
    low: float
    high: float


def _spans(extent: int, size: int, overlap: float) -> list[Span]:
    starts = [*range(0, extent - size, max(round(size * (1 - overlap)), 1)), max(extent - size, 0)]
    borders = [-math.inf, *((left + size + right) / 2 for left, right in pairwise(starts)), math.inf]
    # Two tiles place an object slightly differently. Without slack, each could leave it to the other.
    slack = max(size * overlap / 8, 4)
    return [
        Span(start, low - slack, high + slack) for start, (low, high) in zip(starts, pairwise(borders), strict=True)
    ]


def tile_grid(height: int, width: int, size: int, overlap: float) -> list[tuple[Span, Span]]:
    """The x and y spans of each tile. The last row and column end at the scene's edge, as in DOTA's toolkit."""
    return [(x, y) for y in _spans(height, size, overlap) for x in _spans(width, size, overlap)]
