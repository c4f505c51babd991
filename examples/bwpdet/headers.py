"""What an image file says about itself before any pixel is decoded."""

import logging
import struct
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import IMAGELENGTH, IMAGEWIDTH, PHOTOMETRIC_INTERPRETATION, TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from bwpdet.labels import Array

PIL.Image.MAX_IMAGE_PIXELS = None  # it only reads headers here
logging.getLogger("PIL").setLevel(logging.CRITICAL)  # it complains of TIFFs with many bands, which rasterio reads
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # and of odd EXIF data

# Not through `PIL.Image.open`, which Ultralytics replaces with one that installs packages when it fails.
_PHOTOGRAPHS = (JpegImageFile, BmpImageFile, WebPImageFile)
_RASTERS = (PngImageFile, TiffImageFile)
_PHOTOGRAPH_PIXELS = 2**28
_ORIENTATION_TAG = 274
_YCBCR = 6
_UNREADABLE = (OSError, ValueError, SyntaxError, struct.error)


class Orientation(NamedTuple):
    """What turns stored pixels upright, in this order."""

    transpose: bool = False
    flip_y: bool = False
    flip_x: bool = False

    def shape(self, height: int, width: int) -> tuple[int, int]:
        """The upright height and width."""
        return (width, height) if self.transpose else (height, width)

    def stored_view(self, upright: NDArray[Any]) -> NDArray[Any]:
        """The same memory, indexed as the file is."""
        flipped = upright[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
        return flipped.swapaxes(0, 1) if self.transpose else flipped

    def stored_points(self, points: Array, height: int, width: int) -> Array:
        """Where `(..., 2)` points of the upright `height` x `width` image lie in the file."""
        flipped = np.where([self.flip_x, self.flip_y], np.subtract([width, height], points), points)
        return flipped[..., ::-1] if self.transpose else flipped


_EXIF = {
    2: Orientation(flip_x=True),
    3: Orientation(flip_y=True, flip_x=True),
    4: Orientation(flip_y=True),
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, flip_x=True),
    7: Orientation(transpose=True, flip_y=True, flip_x=True),
    8: Orientation(transpose=True, flip_y=True),
}


class Header(NamedTuple):
    """`photograph` is the upright shape of a JPEG, also within a TIFF, a BMP or a WebP that can be decoded whole."""

    orientation: Orientation = Orientation()
    photograph: tuple[int, int] | None = None


def _orientation(image: PIL.Image.Image) -> Orientation:
    try:
        return _EXIF[PIL.Image.Image.getexif(image)[_ORIENTATION_TAG]]  # a PNG's own method would decode it
    except (*_UNREADABLE, KeyError):
        return Orientation()


def _photograph_shape(image: PIL.Image.Image) -> tuple[int, int] | None:
    if isinstance(image, TiffImageFile):
        tags = image.tag_v2
        jpeg = image.info["compression"] == "jpeg" and tags.get(PHOTOMETRIC_INTERPRETATION) == _YCBCR
        return (tags[IMAGELENGTH], tags[IMAGEWIDTH]) if jpeg else None
    return (image.height, image.width) if isinstance(image, _PHOTOGRAPHS) else None


def read_header(path: Path) -> Header:
    """A file that Pillow does not know is taken for an upright raster."""
    with path.open("rb") as file:
        for kind in (*_PHOTOGRAPHS, *_RASTERS):
            file.seek(0)
            if kind is WebPImageFile and not file.peek(4).startswith(b"RIFF"):  # it would read the whole file
                continue
            with suppress(*_UNREADABLE):
                image = kind(file)
                orientation = _orientation(image)
                shape = _photograph_shape(image)
                whole = shape and shape[0] * shape[1] <= _PHOTOGRAPH_PIXELS
                return Header(orientation, orientation.shape(*shape) if shape and whole else None)
    return Header()
