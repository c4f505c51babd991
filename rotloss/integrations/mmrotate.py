"""Registers the losses with MMRotate 1.x, as ``RotlossJIoULoss`` and so on, and exact IoU as ``RotlossOverlaps``.

In a config: ``custom_imports = dict(imports=["rotloss.integrations.mmrotate"])``.
"""

from mmdet.structures.bbox import BaseBoxes, get_box_tensor
from mmrotate.registry import MODELS, TASK_UTILS
from torch import Tensor, nn

import rotloss

_LOSSES = {f"Rotloss{name}": getattr(rotloss, name) for name in rotloss.__all__ if name.endswith("Loss")}
_GEOMETRIC = tuple(loss for loss in _LOSSES.values() if loss is not rotloss.SmoothL1Loss)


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


def _refuse_offsets(head: nn.Module, name: str, loss: nn.Module | None) -> None:
    """Offsets are five numbers too, so a loss cannot tell them from boxes. The head that takes the loss can."""
    if isinstance(loss, _GEOMETRIC) and not getattr(head, "reg_decoded_bbox", True):
        raise ValueError(
            f"{type(head).__name__} would give encoded offsets to its {name}, Rotloss{type(loss).__name__}, which "
            "needs boxes. Set reg_decoded_bbox=True in the head, or use RotlossSmoothL1Loss"
        )


nn.modules.module.register_module_module_registration_hook(_refuse_offsets)
TASK_UTILS.register_module(module=RotlossOverlaps)
for _name, _loss in _LOSSES.items():
    MODELS.register_module(_name, module=_loss)
