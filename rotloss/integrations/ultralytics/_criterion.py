"""Puts a recipe into a model's criterion."""

from typing import Any

import torch
from torch import Tensor
from ultralytics.utils.loss import E2ELoss, RotatedBboxLoss, v8OBBLoss
from ultralytics.utils.tal import RotatedTaskAlignedAssigner

import rotloss

from ._hooks import require
from ._recipe import Recipe

require(v8OBBLoss.loss, "bbox_loss", "assigner")
require(RotatedTaskAlignedAssigner, "iou_calculation")


class BoxLoss(RotatedBboxLoss):
    """Replaces the ProbIoU term, and keeps the DFL or L1 term."""

    def __init__(self, reg_max: int, recipe: Recipe) -> None:
        super().__init__(reg_max)
        self.recipe = recipe

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        _, pred, _, target, scores, total_score, positive, *_ = inputs
        losses = self.recipe.box_losses(pred[positive], target[positive])
        _, side_loss = super().forward(*inputs)
        return (losses * scores[positive].sum(-1)).sum() / total_score, side_loss


class ExactAssigner(RotatedTaskAlignedAssigner):
    """Ranks anchors, and scales their class targets, by the IoU of the rectangles."""

    def __init__(self, small_area: float, **settings: Any) -> None:
        super().__init__(**settings)
        self.small_pixels = small_area * min(self.stride) ** 2

    def iou_calculation(self, gt_bboxes: Tensor, pd_bboxes: Tensor) -> Tensor:
        exact = rotloss.box_iou(gt_bboxes, pd_bboxes, aligned=True).to(pd_bboxes.dtype)
        small = gt_bboxes[..., 2] * gt_bboxes[..., 3] < self.small_pixels
        return torch.where(small, super().iou_calculation(gt_bboxes, pd_bboxes), exact)


def branches(criterion: Any) -> list[Any]:
    """A head without NMS, such as YOLO26's, trains two branches with a box loss and an assigner each."""
    return [criterion.one2many, criterion.one2one] if isinstance(criterion, E2ELoss) else [criterion]


def install(model: Any, recipe: Recipe) -> None:
    """Changes the model's criterion in place, so that it keeps the schedule that a resumed run has given it."""
    if getattr(model, "criterion", None) is None:
        model.criterion = model.init_criterion()
    for branch in branches(model.criterion):
        branch.bbox_loss = BoxLoss(branch.reg_max, recipe).to(branch.device)
        if recipe.exact_assigner:
            settings = ("topk", "topk2", "num_classes", "alpha", "beta", "stride", "eps")
            kept = {name: getattr(branch.assigner, name) for name in settings}
            branch.assigner = ExactAssigner(recipe.small_area, **kept)
