"""Prediction and tracking."""

from ultralytics.models.yolo.obb import OBBPredictor

from ._hooks import rebind, require
from ._suppression import exact_nms

require(OBBPredictor, "postprocess")


class RotlossPredictor(OBBPredictor):
    """Suppresses by exact IoU."""

    postprocess = rebind(OBBPredictor.postprocess, nms=exact_nms)
