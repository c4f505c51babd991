"""Stand-ins for Ultralytics' ``TorchNMS`` class and ``nms`` module that suppress by ``rotloss.nms``."""

from types import SimpleNamespace

from torch import Tensor
from ultralytics.utils.nms import non_max_suppression

import rotloss

from ._hooks import rebind, require

# The default of the ``iou`` setting. ProbIoU is higher than IoU: Ultralytics' 0.7 would leave duplicates standing.
NMS_THRESHOLD = 0.5


class ExactNMS:
    """The one method of ``TorchNMS`` that rotated boxes go through."""

    @staticmethod
    def fast_nms(boxes: Tensor, scores: Tensor, iou_threshold: float, iou_func: object) -> Tensor:
        return rotloss.nms(boxes, scores, iou_threshold)


require(non_max_suppression, "fast_nms")
exact_nms = SimpleNamespace(non_max_suppression=rebind(non_max_suppression, TorchNMS=ExactNMS))
