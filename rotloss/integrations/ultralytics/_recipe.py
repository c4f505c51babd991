"""What a training run changes in Ultralytics' criterion."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

import rotloss

LOSSES = tuple(name.removesuffix("_loss") for name in rotloss.__all__ if name.endswith("_loss"))


@dataclass(frozen=True)
class Recipe:
    """The box loss and the assigner of a run. Checkpoints store its fields as plain data.

    Args:
        loss: A rotloss loss, without ``_loss``.
        options: The keyword options of its function.
        exact_assigner: Rank anchors, and scale their class targets, by exact IoU in place of ProbIoU.
        variance_floor: Added to ``side ** 2 / 12`` for each side of both boxes, in strides, as the stock loss does.
            It bounds the gradient of boxes smaller than a stride.
        small_area: Objects with less area, in cells of the finest level, keep ProbIoU in the exact assigner. A new
            head barely overlaps them, so by exact IoU they would get almost no weight in any loss.
    """

    loss: str = "diou"
    options: dict[str, Any] = field(default_factory=dict)
    exact_assigner: bool = True
    variance_floor: float = 0.01
    small_area: float = 1.0

    def __post_init__(self) -> None:
        if self.loss not in LOSSES:
            raise ValueError(f"loss must be one of {', '.join(LOSSES)}, got {self.loss!r}")
        for name in ("variance_floor", "small_area"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be 0 or more, got {getattr(self, name)!r}")
        nothing = torch.empty(0, 5)
        self.box_losses(nothing, nothing)  # checks the options

    def box_losses(self, pred: Tensor, target: Tensor) -> Tensor:
        """The loss of each pair of ``(N, 5)`` boxes, which are in units of their anchor's stride."""
        function = getattr(rotloss, f"{self.loss}_loss")
        losses: Tensor = function(self._widen(pred), self._widen(target), reduction="none", **self.options)
        return losses

    def _widen(self, boxes: Tensor) -> Tensor:
        if not self.variance_floor:
            return boxes
        centre, sides, angle = boxes.float().split([2, 2, 1], dim=-1)
        return torch.cat([centre, (sides.square() + 12 * self.variance_floor).sqrt(), angle], dim=-1)


STOCK = Recipe("probiou", exact_assigner=False)
