"""Validation."""

from typing import Any

from ultralytics.models.yolo.detect import DetectionValidator
from ultralytics.models.yolo.obb import OBBValidator
from ultralytics.utils import LOGGER
from ultralytics.utils.metrics import ConfusionMatrix

import rotloss

from ._hooks import rebind, require
from ._suppression import ExactNMS, exact_nms

require(OBBValidator, "postprocess", "_process_batch", "eval_json", "init_metrics", "confusion_matrix", "get_desc")
require(OBBValidator.postprocess, "super", "postprocess")
_exact_confusions = rebind(ConfusionMatrix.process_batch, batch_probiou=rotloss.box_iou)


class _ExactSuppression(DetectionValidator):
    """Stands between ``OBBValidator`` and its parent, to which it leaves NMS."""

    postprocess = rebind(DetectionValidator.postprocess, nms=exact_nms)


class _ExactConfusionMatrix(ConfusionMatrix):
    process_batch = _exact_confusions


class RotlossValidator(OBBValidator, _ExactSuppression):
    """Suppresses, matches, fills the confusion matrix and merges DOTA's tiles by exact IoU."""

    _process_batch = rebind(OBBValidator._process_batch, batch_probiou=rotloss.box_iou)
    eval_json = rebind(OBBValidator.eval_json, TorchNMS=ExactNMS)

    def init_metrics(self, model: Any) -> None:
        super().init_metrics(model)
        self.confusion_matrix.__class__ = _ExactConfusionMatrix
        if not self.training:
            LOGGER.info("rotloss: validation matches boxes by exact IoU, which scores lower than Ultralytics' ProbIoU")

    def get_desc(self) -> str:
        """The heading of the table of scores."""
        return str(super().get_desc()).replace("      Box(P", "ExactIoU(P".rjust(11))
