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

_Window = tuple[tuple[int, int], tuple[int, int]]  # rows, columns

_MAX_SIDE = 200_000
_DRIVERS = ["GTiff", "PNG", "JPEG", "JP2OpenJPEG", "BMP", "WEBP", "GIF", "PNM"]  # others can name files or servers
_MAX_BLOCK = 2**29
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
        if max(file.shape) > _MAX_SIDE:
            raise ValueError(f"{path} has {file.width} x {file.height} pixels, and the limit is {_MAX_SIDE} a side")
        if "complex" in file.dtypes[0]:
            raise ValueError(f"{path} has complex samples; convert them to amplitudes")
        self._bands = rendering.choose_bands(path, [colour.name for colour in file.colorinterp])
        self._paletted = file.colorinterp[self._bands[0] - 1].name == "palette"
        self._bits = int(file.tags(1, "IMAGE_STRUCTURE").get("NBITS", 0))
        self.deep = file.dtypes[0] != "uint8" and not self._paletted
        if math.prod(file.block_shapes[0]) * file.count * np.dtype(file.dtypes[0]).itemsize > _MAX_BLOCK:
            raise ValueError(
                f"{path} is compressed in blocks of over {_MAX_BLOCK >> 20} MiB, which cannot be read in parts; "
                "rewrite it with gdal_translate -co TILED=YES"
            )

    @cached_property
    def stretch(self) -> Stretch | None:
        """One for the whole scene, if it is deep."""
        if not self.deep:
            return None
        if (chosen := self._rendering.stretch) is not None:
            return chosen[0], chosen[1]
        if self._bits and self._file.dtypes[0] == "uint16":
            return self._rendering.choose_stretch((0, 2**self._bits))
        step = math.ceil(math.sqrt(math.prod(self._file.shape) / _SAMPLE_PIXELS))
        pieces = [self._samples(window)[:, ::step, ::step].flatten() for window in self._pieces(*self._file.shape)]
        return self._rendering.choose_stretch(measure_stretch(np.concatenate(pieces)))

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

    def _pieces(self, height: int, width: int) -> Iterator[_Window]:
        """Cover an area with windows that take little memory and follow the file's blocks."""
        block_height, block_width = self._file.block_shapes[0]
        across = max(block_width, 2048)
        down = max(_PIECE_PIXELS // across, block_height)
        for y, x in product(range(0, height, down), range(0, width, across)):
            yield (y, min(y + down, height)), (x, min(x + across, width))

    def _fill(self, rows: NDArray[np.uint8], top: int) -> None:
        """Decode whole rows of the upright image."""
        first = self.shape[0] - top - len(rows) if self._orientation.flip_y else top
        y, x = self._orientation.shape(first, 0)
        stored = self._orientation.stored_view(rows)
        for (y0, y1), (x0, x1) in self._pieces(*stored.shape[:2]):
            for channel, band in enumerate(self._samples(((y + y0, y + y1), (x + x0, x + x1)))):
                if self.stretch:
                    band = apply_stretch(band, self.stretch)
                elif self._table is not None:
                    band = self._table[channel][band]
                stored[y0:y1, x0:x1, channel] = band

    def _samples(self, window: _Window) -> NDArray[Any]:
        """The three bands, with NaN for no-data in deep ones. An alpha band is no mask: it is often infrared."""
        flags = set(self._file.mask_flag_enums[self._bands[0] - 1])
        masked = self.deep and not flags & {MaskFlags.all_valid, MaskFlags.alpha}
        with _reading(self._path):
            samples: NDArray[Any] = self._file.read(self._bands, window=window, masked=masked)
        return np.ma.filled(samples.astype(np.result_type(samples, np.float32)), np.nan) if masked else samples

    @cached_property
    def _table(self) -> NDArray[np.uint8] | None:
        """Each channel's level for each sample, where there is a palette, fewer than 8 bits, or 0 stands for white."""
        negative = "MINISWHITE" in self._file.tags(ns="IMAGE_STRUCTURE")
        if not (self._paletted or self._bits or negative):
            return None
        table = np.zeros((3, 2**16), np.uint8)
        if self._paletted:
            for index, colour in self._file.colormap(self._bands[0]).items():
                table[:, index] = colour[:3]
            return table
        levels = np.linspace(0, 255, 2 ** (self._bits or 8)).round()
        table[:, : len(levels)] = levels[::-1] if negative else levels
        return table
