"""A scene of any size, bands and depth, read through rasterio as upright 8-bit RGB."""

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from bwpdet.headers import Orientation
from bwpdet.rendering import Rendering, Stretch, apply_stretch, measure_stretch

MAX_SIDE = 200_000
_DRIVERS = ["GTiff", "PNG", "JPEG", "JP2OpenJPEG", "BMP", "WEBP"]  # others can name further files, or servers
_PIECE_PIXELS = 2**21
_SAMPLE_PIXELS = 2**20

rasterio.env.set_gdal_config("GDAL_CACHEMAX", 2**27)  # bytes; the default is a twentieth of the machine's memory
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        # By default GDAL lists an image's folder each time, and its shortcut for PNGs accepts a truncated one.
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True, GDAL_PNG_WHOLE_IMAGE_OPTIM=False):
            yield
    except RasterioError as error:
        raise ValueError(f"{path} is damaged or not an image ({str(error.__cause__ or error).strip()})") from error


def open_raster(path: Path) -> DatasetReader:
    """Open a file, whatever characters its name has."""
    with _reading(path), path.open("rb") as file:
        name = str(path.absolute())
        if os.fsencode(name).decode(errors="replace") != name:  # rasterio takes UTF-8 names only
            name = f"/dev/fd/{file.fileno()}"
        return DatasetReader(name, driver=_DRIVERS)


class Raster:
    """Sliced like an image. It holds the rows last asked for at full width, so go from top to bottom."""

    def __init__(self, path: Path, orientation: Orientation, rendering: Rendering) -> None:
        self._path, self._orientation, self._rendering = path, orientation, rendering
        self._file = file = open_raster(path)
        self.shape = (*orientation.shape(*file.shape), 3)
        self._top, self._rows = 0, np.empty((0, *self.shape[1:]), np.uint8)
        if max(file.shape) > MAX_SIDE:
            raise ValueError(f"{path} has {file.width} x {file.height} pixels, and the limit is {MAX_SIDE} a side")
        if "complex" in file.dtypes[0]:
            raise ValueError(f"{path} has complex samples; convert them to amplitudes")
        self._bands = rendering.choose_bands(path, [colour.name for colour in file.colorinterp])

    @property
    def deep(self) -> bool:
        """Whether the samples need a stretch."""
        return self._file.dtypes[0] != "uint8" and self._palette is None

    @cached_property
    def stretch(self) -> Stretch:
        """One for the whole scene."""
        if not self.deep:
            return 0, 2 ** int(self._file.tags(1, "IMAGE_STRUCTURE").get("NBITS", 8)) - 1
        if (chosen := self._rendering.stretch) is not None:
            return chosen[0], chosen[1]
        step = math.sqrt(max(math.prod(self._file.shape) / _SAMPLE_PIXELS, 1))
        samples = self._samples(out_shape=(3, *(math.ceil(side / step) for side in self._file.shape)))
        return self._rendering.choose_stretch(measure_stretch(samples))

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray[np.uint8]:
        top, bottom, _ = window[0].indices(self.shape[0])
        if not self._top <= top <= bottom <= self._top + len(self._rows):
            kept = (self._rows[top - self._top :] if top >= self._top else self._rows[:0]).copy()
            self._top, self._rows = top, kept  # which frees the others first
            rows = np.empty((bottom - top, *self.shape[1:]), np.uint8)
            rows[: len(kept)] = kept
            self._fill(rows[len(kept) :], top + len(kept))
            self._rows = rows
        return self._rows[top - self._top : bottom - self._top, window[1]]

    def _fill(self, rows: NDArray[np.uint8], top: int) -> None:
        """Decode whole rows of the upright image, in pieces that follow the file's blocks."""
        first = self.shape[0] - top - len(rows) if self._orientation.flip_y else top
        y0, x0 = self._orientation.shape(first, 0)
        stored = self._orientation.stored_view(rows)
        width = max(self._file.block_shapes[0][1], 2048)
        height = max(_PIECE_PIXELS // width, 1)
        for y, x in product(range(0, stored.shape[0], height), range(0, stored.shape[1], width)):
            piece = stored[y : y + height, x : x + width]
            samples = self._samples(window=((y0 + y, y0 + y + piece.shape[0]), (x0 + x, x0 + x + piece.shape[1])))
            if self._palette is not None:
                piece[:] = self._palette[samples[0]]
                continue
            if self.deep or self.stretch != (0, 255):
                samples = apply_stretch(samples, self.stretch)
            for channel, band in enumerate(samples):  # much quicker than one transposing copy
                piece[..., channel] = band

    def _samples(self, **where: Any) -> NDArray[Any]:
        """The three bands, with NaN for no-data in deep ones. An alpha band is no mask: it is often infrared."""
        flags = set(self._file.mask_flag_enums[self._bands[0] - 1])
        masked = self.deep and not flags & {MaskFlags.all_valid, MaskFlags.alpha}
        with _reading(self._path):
            samples: NDArray[Any] = self._file.read(self._bands, masked=masked, **where)
        return np.ma.filled(samples.astype(np.result_type(samples, np.float32)), np.nan) if masked else samples

    @cached_property
    def _palette(self) -> NDArray[np.uint8] | None:
        if self._file.colorinterp[self._bands[0] - 1].name != "palette":
            return None
        palette = np.zeros((2**16, 3), np.uint8)
        for index, colour in self._file.colormap(self._bands[0]).items():
            palette[index] = colour[:3]
        return palette
