"""Prediction and tracking."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from ultralytics.cfg import cfg2dict
from ultralytics.models.yolo.obb import OBBPredictor
from ultralytics.utils import DEFAULT_CFG

from ._hooks import rebind, require
from ._merging import Merger, main_output, warn_of_stock_nms
from ._scanning import Scanner, scans
from ._settings import DEFAULTS, resolve

require(OBBPredictor.postprocess, "nms", "non_max_suppression")
require(OBBPredictor, "setup_model", "inference", "postprocess", "construct_result", "_batch_tiles", "_orig_images")


@dataclass(frozen=True)
class _Scanned:
    """What ``inference`` gives when it has merged views or tiles itself: the rows of each image."""

    rows: list[Tensor]

    def clone(self) -> "_Scanned":
        """A tracker asks for this, as of a network's output."""
        return _Scanned([own.clone() for own in self.rows])


class RotlossPredictor(OBBPredictor):
    """Fuses boxes by exact IoU. Its settings include ``merge`` and ``views``."""

    def __init__(self, cfg: Any = DEFAULT_CFG, overrides: dict[str, Any] | None = None, _callbacks: Any = None) -> None:
        super().__init__(DEFAULTS, resolve(cfg2dict(cfg) | (overrides or {})), _callbacks)

    def setup_model(self, model: Any, verbose: bool = True) -> None:
        super().setup_model(model, verbose)
        warn_of_stock_nms(self.model)

    def _batch_tiles(self, batch: Any, dataset: Any) -> Iterator[tuple[Any, Any, None]]:
        """The batch whole, as without ``tile``: ``inference`` cuts the tiles."""
        yield batch, dataset, None

    def inference(self, im: Tensor, *args: Any, **kwargs: Any) -> Any:
        if self.args.embed or not scans(self.args.views, self.args.tile):
            return super().inference(im, *args, **kwargs)
        scan = Scanner(self.model, self._merger(self.args.iou), self.args, self.args.tile)
        return _Scanned([scan(image) for image in (self.batch[1] if self.args.tile else im)])

    def postprocess(self, preds: Any, img: Tensor, orig_imgs: Any, iou: float | None = None) -> list[Any]:
        """The results of a batch. A tracker may ask again, with another ``iou``."""
        if isinstance(preds, _Scanned):
            return self._scanned_results(preds.rows, img, self._orig_images(orig_imgs))
        merger = self._merger(self.args.iou if iou is None else iou)
        rows, anchors = map(list, zip(*map(merger.detections, main_output(preds)), strict=True))

        def merged(*_: Any, return_idxs: bool, **__: Any) -> Any:
            return (rows, anchors) if return_idxs else rows

        # The stock method does the rest, such as finding each box's features for a tracker.
        stock = rebind(OBBPredictor.postprocess, nms=SimpleNamespace(non_max_suppression=merged))
        results: list[Any] = stock(self, preds, img, orig_imgs)
        return results

    def _scanned_results(self, rows: list[Tensor], img: Tensor, originals: Any) -> list[Any]:
        results = []
        for own, original, path in zip(rows, originals, self.batch[0], strict=True):
            # Boxes are scaled from this tensor's size to the original's. Tiles were cut from the original.
            frame = torch.empty(1, 0, *original.shape[:2]) if self.args.tile else img
            results.append(self.construct_result(own, frame, original, path))
        return results

    def _merger(self, iou: float) -> Merger:
        args, end2end = self.args, getattr(self.model, "end2end", False)
        return Merger(args.merge, args.conf, iou, args.max_det, args.agnostic_nms, end2end, args.classes)
