"""Differentiable rotated-box losses, exact IoU and NMS on fused C++ and CUDA kernels.

A box is ``(cx, cy, w, h, angle)`` in the last dimension, with the angle in radians. Its corners are
``centre + [[cos, -sin], [sin, cos]] @ (+-w/2, +-h/2)``.
"""

from . import reference
from ._native import Backends, backends, use_instruction_set
from .formats import box_convert, normalize_boxes
from .losses import (
    diou_loss,
    giou_loss,
    gwd_loss,
    iou_loss,
    jiou_loss,
    kfiou_loss,
    kld_loss,
    probiou_loss,
    smooth_l1_loss,
)
from .modules import DIoULoss, GIoULoss, GWDLoss, IoULoss, JIoULoss, KFIoULoss, KLDLoss, ProbIoULoss, SmoothL1Loss
from .overlap import box_iou, jiou, nms
from .polar import polar_radii

__version__ = "0.1.0"

__all__ = [
    "Backends",
    "DIoULoss",
    "GIoULoss",
    "GWDLoss",
    "IoULoss",
    "JIoULoss",
    "KFIoULoss",
    "KLDLoss",
    "ProbIoULoss",
    "SmoothL1Loss",
    "backends",
    "box_convert",
    "box_iou",
    "diou_loss",
    "giou_loss",
    "gwd_loss",
    "iou_loss",
    "jiou",
    "jiou_loss",
    "kfiou_loss",
    "kld_loss",
    "nms",
    "normalize_boxes",
    "polar_radii",
    "probiou_loss",
    "reference",
    "smooth_l1_loss",
    "use_instruction_set",
]
