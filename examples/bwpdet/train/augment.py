"""Random affine, flip and colour augmentation."""

import math
from typing import cast

import cv2
import numpy as np
from bwpdet.types import PADDING, Array, Image

_MAX_ZOOM = 1.25
_MAX_SHIFT = 0.15  # of a tile's side
_LUMA = np.array([0.299, 0.587, 0.114])


def random_view(rng: np.random.Generator, centre: Array, size: int, *, horizontal: bool) -> Array:
    """A 2 x 3 matrix that flips, turns, scales and shifts the area around `centre` into a `size` x `size` image.

    There is no shear, so rectangles stay rectangles. Horizontal boxes stay tight only after quarter turns.
    """
    turn = rng.integers(4) * math.pi / 2 if horizontal else rng.uniform(0, 2 * math.pi)
    cos, sin = math.cos(turn), math.sin(turn)
    linear = _MAX_ZOOM ** rng.uniform(-1, 1) * np.array([[cos, -sin], [sin, cos]]) * [1 - 2 * rng.integers(2), 1]
    return np.column_stack([linear, size * (0.5 + rng.uniform(-_MAX_SHIFT, _MAX_SHIFT, 2)) - linear @ centre])


def warp_image(image: Image, view: Array, size: int) -> Image:
    """Apply `view` to an image."""
    matrix = view.copy()
    # OpenCV counts from the first pixel's centre, and boxes from its corner.
    matrix[:, 2] += view[:, :2].sum(axis=1) / 2 - 0.5
    # Only the part in view is passed on, since OpenCV refuses sources of 32,767 pixels or more a side.
    seen = cv2.invertAffineTransform(matrix) @ [[0, 0, size, size], [0, size, 0, size], [1, 1, 1, 1]]
    last = np.array(image.shape[1::-1]) - 1
    left, top = np.clip(seen.min(axis=1) - 2, 0, last).astype(int)
    right, bottom = np.clip(seen.max(axis=1) + 2, 0, last).astype(int) + 1
    matrix[:, 2] += view[:, :2] @ [left, top]
    return cast(Image, cv2.warpAffine(image[top:bottom, left:right], matrix, (size, size), borderValue=PADDING))


def warp_boxes(boxes: Array, view: Array, *, horizontal: bool) -> Array:
    """Apply `view` to `(N, 5)` boxes. Angles come out in [-pi/2, pi/2), or as 0 for horizontal boxes."""
    linear = view[:, :2]
    dx, dy = linear @ [np.cos(boxes[:, 4]), np.sin(boxes[:, 4])]
    sides = boxes[:, 2:4] * math.hypot(*linear[0])
    angles = (np.arctan2(dy, dx) + math.pi / 2) % math.pi - math.pi / 2
    if horizontal:
        cos, sin = np.abs(np.cos(angles))[:, None], np.abs(np.sin(angles))[:, None]
        sides, angles = cos * sides + sin * sides[:, ::-1], np.zeros_like(angles)
    return np.column_stack([boxes[:, :2] @ linear.T + view[:, 2], sides, angles])


def jitter_colour(rng: np.random.Generator, image: Image) -> Image:
    """Change saturation, white balance, contrast and brightness, in one pass over the pixels."""
    saturation, contrast = rng.uniform(0.6, 1.4), rng.uniform(0.75, 1.25)
    mix = contrast * rng.uniform(0.93, 1.07, (3, 1)) * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
    offset = np.full(3, 114 * (1 - contrast) + rng.uniform(-25, 25))
    return cast(Image, cv2.transform(image, np.column_stack([mix, offset])))
