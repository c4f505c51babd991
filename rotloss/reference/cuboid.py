"""The twins of :mod:`rotloss.cuboid`. Their formulas are in prisms.py."""

from .. import cuboid as _public
from ._twins import twin_of

__all__ = ["box_iou", "diou_loss", "giou_loss", "iou_loss", "nms"]

box_iou = twin_of(_public.box_iou, __name__)
diou_loss = twin_of(_public.diou_loss, __name__)
giou_loss = twin_of(_public.giou_loss, __name__)
iou_loss = twin_of(_public.iou_loss, __name__)
nms = twin_of(_public.nms, __name__)
