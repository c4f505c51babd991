"""Between boxes and the network's output grid: Gaussian targets one way, peaks the other."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from bwpdet.types import Array
from numpy.typing import NDArray
from torch import Tensor

STRIDE = 4
ANGLE_CHANNELS = {"vector": 2, "direct": 1, "none": 0}
_NEIGHBOURS = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])
_MAX_LOG_SIZE = 10.0  # keeps exp finite


class Targets(NamedTuple):
    """What the heads should give for a batch."""

    heat: Tensor  # (B, H, W, classes), exactly 1 at the centres
    cells: Tensor  # (N,) indices into the flattened (B, H, W) grid
    boxes: Tensor  # (N, 5) in cells, the centre measured from its cell's corner


def make_targets(boxes: Array, classes: NDArray[np.int64], class_count: int, size: int) -> Targets:
    """Targets for one `size` x `size` image, as a batch of one. Objects centred outside it are background."""
    side = size // STRIDE
    boxes = boxes / [STRIDE, STRIDE, STRIDE, STRIDE, 1]
    inside = ((boxes[:, :2] >= 0) & (boxes[:, :2] < side)).all(axis=1)
    boxes, classes = boxes[inside], classes[inside]
    centres = boxes[:, :2].astype(np.int64)

    heat = np.zeros((1, side, side, class_count), np.float32)
    sigmas = np.clip(np.sqrt(boxes[:, 2] * boxes[:, 3]) / 7, 0.6, side)  # the paper gives no width
    for (x, y), sigma, label in zip(centres.tolist(), sigmas.tolist(), classes.tolist(), strict=True):
        reach = math.ceil(3 * sigma)
        left, top, right, bottom = max(x - reach, 0), max(y - reach, 0), x + reach + 1, y + reach + 1
        window = heat[0, top:bottom, left:right, label]
        dy, dx = np.arange(window.shape[0]) + (top - y), np.arange(window.shape[1]) + (left - x)
        np.maximum(window, np.exp((dy[:, None] ** 2 + dx**2) / (-2 * sigma**2)), out=window)

    # A predicted peak is often one cell off, so the 3 x 3 cells around a centre all learn its box.
    cells = (centres[:, None] + _NEIGHBOURS).reshape(-1, 2)
    local = np.repeat(boxes, len(_NEIGHBOURS), axis=0)
    local[:, :2] -= cells
    order = np.argsort(np.abs(local[:, :2] - 0.5).max(axis=1), kind="stable")  # a contested cell goes to the nearest
    order = order[((cells[order] >= 0) & (cells[order] < side)).all(axis=1)]
    flat, first = np.unique(cells[order] @ [1, side], return_index=True)
    return Targets(torch.from_numpy(heat), torch.from_numpy(flat), torch.from_numpy(local[order[first]]).float())


def decode_boxes(codes: Tensor) -> Tensor:
    """`(N, 5)` boxes, in cells, from rows of `(dx, dy, ln R1, ln R2)` followed by two, one or no angle channels.

    The paper has one, the angle itself. That jumps by pi at the vertical, which a network cannot follow, so the default
    is the cosine and sine of twice the angle.
    """
    direction = codes[:, 4:]
    if direction.shape[1] == 2:
        angle = torch.atan2(direction[:, 1:], direction[:, :1]) / 2
    else:
        angle = direction.sum(dim=1, keepdim=True)  # 0 when there is no channel
    sides = 2 * codes[:, 2:4].clamp(-_MAX_LOG_SIZE, _MAX_LOG_SIZE).exp()
    return torch.cat([codes[:, :2], sides, angle], dim=1)


def decode_peaks(
    logits: Tensor, codes: Tensor, threshold: float, slope_threshold: float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Image indices, in order, boxes in pixels, scores and classes of every local maximum scoring above `threshold`.

    With `slope_threshold`, the other cells that score above that are decoded too.
    """
    pooled = F.max_pool2d(logits.permute(0, 3, 1, 2), 3, stride=1, padding=1).permute(0, 2, 3, 1)
    peaks = (logits == pooled) & (logits > torch.tensor(threshold).logit())
    if slope_threshold is not None:
        peaks |= logits > torch.tensor(slope_threshold).logit()
    images, y, x, classes = peaks.nonzero(as_tuple=True)
    boxes = decode_boxes(codes[images, y, x])
    boxes[:, :2] += torch.stack([x, y], dim=1)
    boxes[:, :4] *= STRIDE
    return images, boxes, logits[images, y, x, classes].sigmoid(), classes
