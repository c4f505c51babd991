"""The settings of prediction and validation that rotloss adds to Ultralytics', and the defaults that it changes."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from ultralytics.utils import DEFAULT_CFG_DICT, LOGGER

from ... import _options

NMS_THRESHOLD = 0.5  # the default of the ``iou`` setting
# Ultralytics' threshold for validation. ProbIoU is higher than IoU, so as an exact IoU it would leave duplicates.
STOCK_THRESHOLD = 0.7
ADDED: dict[str, Any] = {"merge": "fuse", "views": 1}
DEFAULTS: dict[str, Any] = DEFAULT_CFG_DICT | ADDED
_AUGMENTED_VIEWS = 4
_NO_LIMIT = 2**31 - 1


def resolve(given: Mapping[str, Any]) -> dict[str, Any]:
    """What the user gave, with our defaults. ``augment`` becomes ``views``, or Ultralytics would act on it too."""
    settings = ADDED | dict(given)
    _options.choice("merge", settings["merge"], ("fuse", "nms"))
    if settings.get("iou") is None:
        settings["iou"] = NMS_THRESHOLD
    elif settings["iou"] == STOCK_THRESHOLD:
        _warn_of_stock_threshold()
    if settings.get("augment") is True:
        settings["augment"] = False
        if settings["views"] == 1:
            settings["views"] = _AUGMENTED_VIEWS
    if settings.get("tile") and settings.get("max_det") is None:
        settings["max_det"] = _NO_LIMIT  # Ultralytics' own is meant for an image of a tile's size
    return settings


@cache
def _warn_of_stock_threshold() -> None:
    """Once in a process. The threshold was most likely carried over from stock Ultralytics."""
    LOGGER.warning(
        f"rotloss: iou={STOCK_THRESHOLD} is Ultralytics' threshold for ProbIoU. As an exact IoU it leaves "
        f"duplicates; leave iou out for {NMS_THRESHOLD}, which removes about the same boxes"
    )
