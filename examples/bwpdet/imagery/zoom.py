"""Scaling and padding images, whole or a window at a time."""

import math
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from bwpdet.types import PADDING, Image, Pixels
from numpy.typing import NDArray

_WHOLE_PIXELS = 2**26
_STRIP_PIXELS = 2**25
_REACH = 512  # how far a window may be extended to a place where the two pixel grids meet


def pad_image(image: Image, side: int) -> Image:
    """Extend the right and bottom edges until both sides are at least `side`."""
    bottom, right = (max(side - extent, 0) for extent in image.shape[:2])
    return np.pad(image, [(0, bottom), (0, right), (0, 0)], constant_values=PADDING[0]) if bottom or right else image


def resize(array: NDArray[Any], across: float, down: float) -> NDArray[Any]:
    """Scale so that a point `p` lands exactly on `zoom * p`, with (0, 0) the outer corner of the first pixel."""
    return cv2.resize(array, None, fx=across, fy=down, interpolation=cv2.INTER_AREA if down < 1 else cv2.INTER_LINEAR)


def zoom_image(image: Image, zoom: float) -> Image:
    """A whole image at another scale, and at least one pixel in size."""
    return resize(pad_image(image, math.ceil(1 / zoom)), zoom, zoom)


class ZoomedWindows:
    """Sliced like `zoom_image`'s result, but scales only what is asked for."""

    def __init__(self, source: Pixels, zoom: float) -> None:
        self._source, self._zoom = source, zoom
        self.shape = (*(round(max(side, math.ceil(1 / zoom)) * zoom) for side in source.shape[:2]), 3)

    def __getitem__(self, window: tuple[slice, slice]) -> Image:
        (rows, down), (columns, across) = (self._span(window[axis], self.shape[axis]) for axis in range(2))
        return zoom_image(self._source[rows, columns], self._zoom)[down, across]

    def _span(self, wanted: slice, extent: int) -> tuple[slice, slice]:
        """What to read along one axis, and the wanted part of that once it is scaled."""
        start, stop, _ = wanted.indices(extent)
        margin = math.ceil(1 / self._zoom) + 1
        latest = max(math.floor(start / self._zoom) - margin, 0)
        firsts = np.arange(latest, max(latest - _REACH, -1), -1)
        halves = firsts * self._zoom / 2  # an even pixel, since OpenCV rounds a size that ends in a half to even
        first = int(firsts[np.abs(halves - halves.round()).round(6).argmin()])
        offset = round(first * self._zoom)
        return slice(first, math.ceil(stop / self._zoom) + 2 * margin), slice(start - offset, stop - offset)


def zoomed(source: Pixels, zoom: float) -> Pixels:
    """`source` at another scale, in memory if that takes little."""
    if source.shape[0] * source.shape[1] * max(zoom, 1) ** 2 <= _WHOLE_PIXELS:
        return zoom_image(source[:, :], zoom)
    return ZoomedWindows(source, zoom)


def strips(source: Pixels, zoom: float = 1) -> Iterator[Image]:
    """All rows of an image that was scaled by `zoom`, as many at a time as take little memory."""
    height, width = source.shape[:2]
    step = math.ceil(_STRIP_PIXELS * min(zoom, 1) ** 2 / width)
    return (source[top : top + step, :] for top in range(0, height, step))
