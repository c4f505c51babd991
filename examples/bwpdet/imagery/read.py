"""Reading images: whole, many at a time, or at another scale by windows. Writing one."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from bwpdet.files import write_atomically
from bwpdet.imagery.raster import Raster
from bwpdet.imagery.stretch import Rendering, Stretch
from bwpdet.types import PADDING, Image, Pixels
from numpy.typing import NDArray
from tqdm import tqdm

_MEASURED_IMAGES = 200
_WHOLE_PIXELS = 2**26
_STRIP_PIXELS = 2**25
_REACH = 512  # how far a window may be extended to a place where the two pixel grids meet


def read_image(path: str | Path, bands: Sequence[int] | None = None, stretch: Sequence[float] | None = None) -> Image:
    """A whole image as upright `(height, width, 3)` uint8 RGB. `bands` and `stretch` are the commands' options."""
    return Raster(Path(path), Rendering(bands, stretch))[:, :]


def write_image(path: Path, image: Image) -> None:
    """Encode `image` in the format that the suffix of `path` names."""
    done, data = cv2.imencode(path.suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    if not done:
        raise ValueError(f"{path}: cannot encode an image of {image.shape[1]} x {image.shape[0]} pixels")
    with write_atomically(path) as file:
        file.write(data.tobytes())


def visit_images[T, R](title: str, images: Sequence[T], job: Callable[[T], R]) -> list[R]:
    """Call `job` on each image, on several threads. One error names all the images that it failed on."""

    def attempt(image: T) -> R | ValueError:
        try:
            return job(image)
        except ValueError as error:
            return ValueError(str(error))  # without the traceback, which holds the pixels

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        results = list(tqdm(pool.map(attempt, images), title, len(images), leave=False, disable=None))
    if failures := [str(result) for result in results if isinstance(result, ValueError)]:
        raise ValueError("\n".join([f"{len(failures)} images cannot be read; mend or remove them:", *failures[:20]]))
    return [result for result in results if not isinstance(result, ValueError)]


def usual_stretch(paths: Sequence[Path], rendering: Rendering) -> Stretch | None:
    """One stretch for the deep images, if there are any: the one that nine in ten of them do not exceed."""
    deep = list(compress(paths, visit_images("measuring", paths, lambda path: Raster(path).deep)))
    spread = deep[:: len(deep) // _MEASURED_IMAGES + 1]
    stretches = filter(None, visit_images("measuring", spread, lambda path: Raster(path, rendering).stretch))
    return sorted(stretches, key=lambda stretch: stretch[1])[len(spread) * 9 // 10] if deep else None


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
