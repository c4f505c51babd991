"""Puts a recipe into a model's criterion, and keeps that criterion's work to the anchors that lie in an object."""

import inspect
from functools import partial
from typing import Any

import torch
from torch import Tensor
from ultralytics.utils.loss import E2ELoss, RotatedBboxLoss, v8OBBLoss
from ultralytics.utils.tal import RotatedTaskAlignedAssigner

import rotloss
from rotloss import assign, sparse

from ._hooks import rebind, require
from ._recipe import Recipe

require(v8OBBLoss.loss, "bbox_loss", "assigner")
require(RotatedTaskAlignedAssigner, "iou_calculation", "widen_thin_boxes", "topk2")
require(RotatedBboxLoss, "_iou_and_dist")

# The stock method without its ProbIoU, for the sake of the other result: the targets of the DFL or L1 term.
_without_probiou = rebind(RotatedBboxLoss._iou_and_dist, probiou=lambda *_, **__: None)


class BoxLoss(RotatedBboxLoss):
    """Replaces the ProbIoU term, and keeps the DFL or L1 term."""

    def __init__(self, reg_max: int, recipe: Recipe) -> None:
        super().__init__(reg_max)
        self.recipe = recipe

    def _iou_and_dist(self, pred: Tensor, target: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
        """For the positive anchors. Ultralytics takes 1 less the first result as the box loss."""
        _, side_targets = _without_probiou(self, pred, target, anchors)
        return 1 - self.recipe.box_losses(pred, target)[:, None], side_targets


class SparseAssigner(RotatedTaskAlignedAssigner):
    """The stock assignment, by ProbIoU, with no objects x anchors tensor."""

    @torch.no_grad()
    def forward(
        self,
        scores: Tensor,
        boxes: Tensor,
        points: Tensor,
        labels: Tensor,
        objects: Tensor,
        is_object: Tensor,
        strides: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """For each anchor: its object's label and box, its class targets, whether it has an object, and which."""
        if not objects.shape[1]:  # the background's unused targets are those of the first row, so there must be one
            labels, objects, is_object = (x.new_zeros(len(x), 1, x.shape[2]) for x in (labels, objects, is_object))
        labels = labels[..., 0].long()
        index, quality = assign.task_aligned(
            scores,
            boxes,
            points,
            objects * is_object,
            labels,
            stride=self.stride[0],
            top_k=self.topk,
            final_k=None if self.topk2 == self.topk else self.topk2,
            alpha=self.alpha,
            beta=self.beta,
            eps=self.eps,
            overlap=self.iou_calculation,
            candidates=partial(self._candidates, strides),
        )
        positive, index = index != assign.BACKGROUND, index.clamp_min(0)
        # Whole rows are copied four times as fast as gather takes them number by number.
        rows = index + objects.shape[1] * torch.arange(len(objects), device=index.device)[:, None]
        labels, objects = labels.gather(1, index), objects.flatten(0, 1).index_select(0, rows.flatten())
        targets = quality.new_zeros(scores.shape).scatter_(2, labels[..., None], quality[..., None])
        return labels, objects.view(*index.shape, 5), targets, positive, index

    def _candidates(self, strides: Tensor, points: Tensor, objects: Tensor) -> Tensor:
        """As stock: a thin object counts as wider, and a long one is kept to the levels that reach its ends."""
        widened = objects.clone()
        finest_stride = self.widen_thin_boxes(widened[:, 2:4], objects.any(-1, keepdim=True))[:, 0]
        pairs = sparse.points_in_boxes(points, widened)
        anchor, owner = pairs
        return pairs[:, strides[anchor] >= finest_stride[owner]]


class ExactAssigner(SparseAssigner):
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
        names = inspect.signature(RotatedTaskAlignedAssigner).parameters
        settings = {name: getattr(branch.assigner, name) for name in names}
        exact = recipe.exact_assigner
        branch.assigner = ExactAssigner(recipe.small_area, **settings) if exact else SparseAssigner(**settings)
