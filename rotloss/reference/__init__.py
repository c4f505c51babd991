"""A plain-PyTorch twin of each kernel-backed function, with the same signature.

These are the readable definitions. They run on any device, and they have second derivatives.
"""

from .ellipse import polar_radii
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
from .overlap import box_iou, jiou, nms

__all__ = [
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
    "polar_radii",
    "probiou_loss",
    "smooth_l1_loss",
]
