"""From torchvision's rotated ``BoundingBoxes`` to rotloss's boxes and back, differentiably."""

from torch import Tensor
from torchvision import tv_tensors

import rotloss

_FORMATS = {"CXCYWHR": "torchvision_cxcywhr", "XYWHR": "torchvision_xywhr", "XYXYXYXY": "corners"}


def _format(boxes: tv_tensors.BoundingBoxes) -> str:
    if boxes.format.name not in _FORMATS:
        raise ValueError(f"boxes must have a rotated format, one of {', '.join(_FORMATS)}, got {boxes.format.name}")
    return _FORMATS[boxes.format.name]


def from_torchvision(boxes: tv_tensors.BoundingBoxes) -> Tensor:
    """A plain ``(N, 5)`` tensor of ``(cx, cy, w, h, radians)``."""
    return rotloss.box_convert(boxes, _format(boxes), "rotloss")


def to_torchvision(boxes: Tensor, like: tv_tensors.BoundingBoxes) -> tv_tensors.BoundingBoxes:
    """``(N, 5)`` boxes with the format, canvas size and clamping mode of ``like``."""
    return tv_tensors.wrap(rotloss.box_convert(boxes, "rotloss", _format(like)).flatten(1), like=like)
