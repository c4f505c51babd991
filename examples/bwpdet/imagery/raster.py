"""An image file of any size, bands and depth, as upright 8-bit RGB. GDAL decodes every format."""

import math
import os
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring

import numpy as np
import rasterio
import simplejpeg
from affine import Affine
from bwpdet.files import read_bytes
from bwpdet.imagery.stretch import Rendering, Stretch, apply_stretch
from bwpdet.types import Image
from numpy.typing import NDArray
from PIL.Image import Exif
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile
from rasterio.enums import MaskFlags

_Window = tuple[tuple[int, int], tuple[int, int]]  # rows, columns

_MAX_SIDE = 200_000
_MAX_BLOCK = 2**29
_PIECE_PIXELS = 2**21
_SAMPLE_PIXELS = 2**20
_DRIVERS = ["GTiff", "PNG", "JPEG", "JP2OpenJPEG", "BMP", "WEBP", "GIF", "PNM"]  # others can name files or servers
_SETTINGS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": True,  # or it lists an image's folder each time
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # which accepts a truncated file
    "GDAL_ALLOW_LARGE_LIBJPEG_MEM_ALLOC": True,  # for large progressive JPEGs
}
# For EXIF data. Not `PIL.Image.open`, which Ultralytics replaces with one that installs packages when it fails.
_PILLOW: dict[str, Any] = {"JPEG": JpegImageFile, "PNG": PngImageFile, "WEBP": WebPImageFile}

rasterio.env.set_gdal_config("GDAL_CACHEMAX", 2**27)  # bytes; the default is a twentieth of the machine's memory
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # it complains of odd EXIF data


class Raster:
    """Sliced like an image. It holds the rows last asked for at full width, so go from top to bottom."""

    def __init__(self, path: Path, rendering: Rendering | None = None) -> None:
        """Read the header. No pixel is decoded yet."""
        self.path, self._rendering = path, rendering or Rendering()
        self.file = file = _open(path)
        if max(file.shape) > _MAX_SIDE:
            raise ValueError(f"{path} has {file.width} x {file.height} pixels, and the limit is {_MAX_SIDE} a side")
        if "complex" in file.dtypes[0]:
            raise ValueError(f"{path} has complex samples; convert them to amplitudes")
        if math.prod(file.block_shapes[0]) * file.count * np.dtype(file.dtypes[0]).itemsize > _MAX_BLOCK:
            raise ValueError(f"{path} has blocks of over 512 MiB; rewrite it with gdal_translate -co TILED=YES")
        code = _orientation(path, file.driver)
        self._transposed = code in (5, 6, 7, 8)  # and then its rows and its columns may run backwards
        self._steps = down, across = (-1 if code in (3, 4, 7, 8) else 1, -1 if code in (2, 3, 6, 7) else 1)
        height, width = file.shape[::-1] if self._transposed else file.shape
        self.shape = (height, width, 3)
        flip = Affine(across, 0, width * (across < 0), 0, down, height * (down < 0))
        self.to_stored = Affine.permutation() @ flip if self._transposed else flip  # for points of the upright image
        self._bands = self._rendering.choose_bands(path, [tag.name for tag in file.colorinterp], file.descriptions)
        self._paletted = file.colorinterp[self._bands[0] - 1].name == "palette"
        self.deep = file.dtypes[0] != "uint8" and not self._paletted  # so that it needs a stretch
        self._top, self._rows = 0, np.empty((0, file.width, 3), np.uint8)

    @cached_property
    def stretch(self) -> Stretch | None:
        """One for the whole scene, if it is deep, from about a million pixels all over it."""
        step = math.ceil(math.sqrt(math.prod(self.file.shape) / _SAMPLE_PIXELS))
        pieces = (self._samples(window)[:, ::step, ::step].flatten() for window in self._pieces(0, self.file.height))
        return self._rendering.choose_stretch(pieces) if self.deep else None

    def __getitem__(self, window: tuple[slice, slice]) -> Image:
        if self.to_stored.is_identity:
            return self._stored_rows(*window[0].indices(self.file.height)[:2])[:, window[1]]
        whole = self._stored_rows(0, self.file.height)  # only photographs are stored turned
        upright = (whole.swapaxes(0, 1) if self._transposed else whole)[:: self._steps[0], :: self._steps[1]]
        return np.ascontiguousarray(upright[window])

    def _stored_rows(self, top: int, bottom: int) -> Image:
        if not self._top <= top <= bottom <= self._top + len(self._rows):
            if self.file.driver == "JPEG" and not len(self._rows):
                _check_jpeg(self.path)
            kept = (self._rows[top - self._top :] if top >= self._top else self._rows[:0]).copy()
            self._top, self._rows = top, kept  # which frees the others first
            rows = np.empty((bottom - top, self.file.width, 3), np.uint8)
            rows[: len(kept)] = kept
            for (y0, y1), (x0, x1) in self._pieces(top + len(kept), bottom):
                for channel, band in enumerate(self._samples(((y0, y1), (x0, x1)))):
                    rows[y0 - top : y1 - top, x0:x1, channel] = self._levels(band, channel)
            self._rows = rows
        return self._rows[top - self._top : bottom - self._top]

    def _pieces(self, top: int, bottom: int) -> Iterator[_Window]:
        """Cover some rows with windows that take little memory and follow the file's blocks."""
        block_height, block_width = self.file.block_shapes[0]
        across = max(block_width, 2048)
        down = max(_PIECE_PIXELS // across, block_height)
        for y, x in product(range(top, bottom, down), range(0, self.file.width, across)):
            yield (y, min(y + down, bottom)), (x, min(x + across, self.file.width))

    def _samples(self, window: _Window) -> NDArray[Any]:
        """The three bands, with NaN for no-data in deep ones. An alpha band is no mask: it is often infrared."""
        flags = set(self.file.mask_flag_enums[self._bands[0] - 1])
        masked = self.deep and not flags & {MaskFlags.all_valid, MaskFlags.alpha}
        with _reading(self.path):
            samples: NDArray[Any] = self.file.read(self._bands, window=window, masked=masked)
        return np.ma.filled(samples.astype(np.result_type(samples, np.float32)), np.nan) if masked else samples

    def _levels(self, band: NDArray[Any], channel: int) -> NDArray[Any]:
        """One channel's samples, from 0 to 255."""
        if self.stretch:
            return apply_stretch(band, self.stretch)
        if self._paletted:
            return np.asarray(np.take([rgba[channel] for rgba in self.file.colormap(self._bands[0]).values()], band))
        if bits := self.file.tags(1, "IMAGE_STRUCTURE").get("NBITS"):
            band = np.linspace(0, 255, 2 ** int(bits)).round()[band]
        return 255 - band if "MINISWHITE" in self.file.tags(ns="IMAGE_STRUCTURE") else band


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with rasterio.Env(**_SETTINGS):
            yield
    except (rasterio.errors.RasterioError, ParseError) as error:
        raise ValueError(f"{path} is damaged or not an image ({str(error.__cause__ or error).strip()})") from error


def _open(path: Path) -> rasterio.DatasetReader:
    """A VRT may join or stack image files. GDAL would also fetch addresses for it, so its sources are checked."""
    name, is_vrt = str(path.absolute()), path.suffix.lower() == ".vrt"
    with _reading(path), path.open("rb") as file:
        for tag in fromstring(read_bytes(path)).iter() if is_vrt else ():
            if tag.tag.lower().endswith(("sourcefilename", "sourcedataset")):
                source = Path(path.parent if tag.get("relativeToVRT") == "1" else "", tag.text or "")
                if not source.is_file() or source.suffix.lower() == ".vrt":
                    raise ValueError(f"{path} names {tag.text}, which is not an image file on this machine")
                _open(source).close()
        if os.fsencode(name).decode(errors="replace") != name:  # rasterio takes UTF-8 names only
            name = f"/dev/fd/{file.fileno()}"
        return rasterio.DatasetReader(name, driver=["VRT"] if is_vrt else _DRIVERS)


def _orientation(path: Path, driver: str) -> object:
    """EXIF's tag 274, unless that data is malformed. XMP's copy of it is ignored, as OpenCV and browsers do."""
    exif = Exif()
    with path.open("rb") as file, suppress(OSError, ValueError, SyntaxError, struct.error):
        if driver == "GTiff":
            exif.load_from_fp(file)
        elif driver in _PILLOW:
            exif.load(_PILLOW[driver](file).info.get("exif", b""))
        return exif.get(274)
    return None


def _check_jpeg(path: Path) -> None:
    """A JPEG has no checksum. Damage shows when the data and the pixels end apart, and GDAL stops before it can see."""
    try:
        simplejpeg.decode_jpeg(path.read_bytes(), "gray", min_height=1, min_width=1, strict=True)
    except ValueError as error:
        padding = re.search(r"(\d+) extraneous bytes", str(error))  # some cameras leave a few
        if "Corrupt JPEG data" in str(error) and not (padding and int(padding[1]) < 64):
            raise ValueError(f"{path} is damaged ({error})") from error
