"""Validation."""

from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from ultralytics.cfg import cfg2dict
from ultralytics.models.yolo.obb import OBBValidator
from ultralytics.utils import RANK, ops
from ultralytics.utils.metrics import ConfusionMatrix
from ultralytics.utils.patches import imread

import rotloss

from ._hooks import rebind, require
from ._merging import Merger, main_output, warn_of_stock_nms
from ._scanning import Scanner, scans
from ._settings import ADDED, resolve

require(OBBValidator, "preprocess", "postprocess", "_process_batch", "eval_json", "init_metrics", "merge_tiles")
require(OBBValidator, "confusion_matrix")
require(ops.merge_tiles, "nms_boxes")


def leave_note(folder: Path, line: str) -> None:
    """Tells whoever finds a run's folder how its scores were made."""
    if RANK in (-1, 0):
        with (folder / "rotloss.txt").open("a+", encoding="utf-8") as file:
            file.seek(0)
            if f"{line}\n" not in file.readlines():
                file.write(f"{line}\n")


def _exact_nms(boxes: Tensor, scores: Tensor, iou: float, rotated: bool, max_det: int | None = None) -> Tensor:
    """In place of Ultralytics' ``nms_boxes``, for tiles that were cut beforehand."""
    return rotloss.nms(boxes, scores, iou)[:max_det]


class _ExactConfusionMatrix(ConfusionMatrix):
    process_batch = rebind(ConfusionMatrix.process_batch, box_iou=rotloss.box_iou)


class RotlossValidator(OBBValidator):
    """Fuses, matches, fills the confusion matrix and merges tiles by rotloss's IoU.

    Its settings include ``merge`` and ``views``. Between epochs it shows each image once.
    """

    _process_batch = rebind(OBBValidator._process_batch, box_iou=rotloss.box_iou)
    eval_json = rebind(OBBValidator.eval_json, nms_boxes=_exact_nms)

    def __init__(self, dataloader: Any = None, save_dir: Any = None, args: Any = None, _callbacks: Any = None) -> None:
        settings = resolve(cfg2dict(args or {}))
        added = {name: settings.pop(name) for name in ADDED}
        # A trainer's loader has cut its tiles already. Otherwise they are left to rotloss.scan.
        self._tile = settings.pop("tile", False) if dataloader is None else False
        super().__init__(dataloader, save_dir, settings, _callbacks)
        for name, value in added.items():
            setattr(self.args, name, value)
        self._scanner: Scanner | None = None
        self._batch: dict[str, Any] = {}

    def init_metrics(self, model: Any) -> None:
        super().init_metrics(model)
        self.confusion_matrix.__class__ = _ExactConfusionMatrix
        self._scanner = None
        if not self.training:
            warn_of_stock_nms(model)
            if scans(self.args.views, self._tile):
                # Ultralytics calls the model from the middle of a long function. The model is this validator's own.
                self._scanner = Scanner(copy(model), self._merger(), self.args, self._tile)
                model.forward = self._scan
        how = f"merge={self.args.merge}, iou={self.args.iou}"
        if self._scanner:
            how += f", views={self.args.views}, tile={self._tile}"
        leave_note(self.save_dir, f"rotloss {rotloss.__version__}: boxes were merged and matched by exact IoU ({how}).")

    def preprocess(self, batch: dict[str, Any]) -> dict[str, Any]:
        prepared: dict[str, Any] = super().preprocess(batch)
        self._batch = prepared
        return prepared

    def postprocess(self, preds: Any) -> list[dict[str, Tensor]]:
        found = preds if self._scanner else [self._merger().detections(output)[0] for output in main_output(preds)]
        return [{"bboxes": rows[:, [0, 1, 2, 3, 6]], "conf": rows[:, 4], "cls": rows[:, 5]} for rows in found]

    def merge_tiles(self, *args: Any) -> Iterator[Any]:
        """For a training on tiles. Ultralytics imports its NMS when it gets there."""
        with patch("ultralytics.utils.nms.nms_boxes", _exact_nms):
            return iter(list(super().merge_tiles(*args)))

    def _merger(self) -> Merger:
        args = self.args
        agnostic = args.single_cls or args.agnostic_nms
        classes = None if args.single_cls and self.nc == 1 else args.classes
        return Merger(args.merge, args.conf, args.iou, args.max_det, agnostic, self.end2end, classes, multi_label=True)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _scan(self, images: Tensor, augment: bool = False) -> list[Tensor]:
        """The rows of each image of the batch, in the batch's pixels, where its labels are."""
        assert self._scanner is not None
        if not self._tile:
            return [self._scanner(image) for image in images]
        found = []
        for path, ((zoom_y, zoom_x), margin) in zip(self._batch["im_file"], self._batch["ratio_pad"], strict=True):
            rows = self._scanner(imread(path, flags=self.dataloader.dataset.cv2_flag))
            rows[:, :4] *= rows.new_tensor([zoom_x, zoom_y, zoom_x, zoom_y])
            rows[:, :2] += rows.new_tensor(margin)
            found.append(rows)
        return found
