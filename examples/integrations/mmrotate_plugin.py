"""Registers every loss module with MMRotate, as ``RotlossJIoULoss`` and so on, and exact IoU as ``RotlossOverlaps``.

In a config: ``custom_imports = dict(imports=["integrations.mmrotate_plugin"])``.
"""

from mmdet.structures.bbox import BaseBoxes, get_box_tensor
from mmrotate.registry import MODELS, TASK_UTILS
from torch import Tensor

import rotloss


def _as_mmrotate_reads(boxes: Tensor | BaseBoxes) -> Tensor:
    """To MMRotate a sixth column is a score, and a box with a negative side covers nothing."""
    numbers: Tensor = get_box_tensor(boxes).detach().clone()
    numbers[..., 2:4].clamp_(min=1e-3)
    return numbers[..., :5] if numbers.shape[-1] == 6 else numbers


class RotlossOverlaps:
    """An assigner's ``iou_calculator``, in place of ``RBboxOverlaps2D``."""

    def __call__(
        self, bboxes1: Tensor | BaseBoxes, bboxes2: Tensor | BaseBoxes, mode: str = "iou", is_aligned: bool = False
    ) -> Tensor:
        return rotloss.box_iou(_as_mmrotate_reads(bboxes1), _as_mmrotate_reads(bboxes2), mode=mode, aligned=is_aligned)


TASK_UTILS.register_module(module=RotlossOverlaps)
for name in rotloss.__all__:
    if name.endswith("Loss"):
        MODELS.register_module(f"Rotloss{name}", module=getattr(rotloss, name))
