"""From torchvision's rotated ``BoundingBoxes`` to rotloss's boxes and back, differentiably."""

from torch import Tensor
from torchvision import tv_tensors

import rotloss


def from_torchvision(boxes: tv_tensors.BoundingBoxes) -> Tensor:
    """A plain ``(N, 5)`` tensor of ``(cx, cy, w, h, radians)``."""
    return rotloss.box_convert(boxes, "torchvision", "rotloss")


def to_torchvision(boxes: Tensor, like: tv_tensors.BoundingBoxes) -> tv_tensors.BoundingBoxes:
    """``(N, 5)`` boxes with the format, canvas size and clamping mode of ``like``."""
    return tv_tensors.wrap(rotloss.box_convert(boxes, "rotloss", f"torchvision_{like.format.name.lower()}"), like=like)
