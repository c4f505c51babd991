"""Reading, writing and scaling RGB images."""

import math
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]  # (height, width, 3), RGB

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
PADDING = (114, 114, 114)


def read_image(path: Path) -> Image:
    """Decode a colour, greyscale or alpha image to 8-bit RGB."""
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)  # imread fails on non-ASCII Windows paths
    except cv2.error as error:
        raise ValueError(f"{path} is empty or too large to decode (OpenCV: {error.err})") from error
    if image is None:
        raise ValueError(f"{path} is damaged or not an image")
    return cast(Image, cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image))


def write_image(path: Path, image: Image) -> None:
    """Encode `image` in the format that the suffix of `path` names."""
    done, data = cv2.imencode(path.suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    if not done:
        raise ValueError(f"{path}: cannot encode an image of {image.shape[1]} x {image.shape[0]} pixels")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.tobytes())


def pad_image(image: Image, side: int) -> Image:
    """Extend the right and bottom edges until both sides are at least `side`."""
    bottom, right = (max(side - extent, 0) for extent in image.shape[:2])
    if not (bottom or right):
        return image
    return cast(Image, cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=PADDING))


def zoom_image(image: Image, zoom: float) -> Image:
    """Scale so that a point `p` lands exactly on `zoom * p`, with (0, 0) the outer corner of the first pixel."""
    image = pad_image(image, math.ceil(1 / zoom))
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    return cast(Image, cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=method))
