"""The joint loss of equation 14: focal + weight * JIoU + SmoothL1."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from bwpdet.config import Config
from bwpdet.model.coding import Targets, decode_boxes
from torch import Tensor

import rotloss

TERMS = ("focal", "box", "smooth_l1")
_BETA = 1 / 9  # the codes are logarithms and fractions of a cell, whose errors are well below 1
_NEARLY_SQUARE = 1.2


def focal_loss(logits: Tensor, heat: Tensor) -> Tensor:
    """Equation 13 with alpha = 4 and gamma = 2, summed but not yet divided by the number of objects."""
    centre = heat == 1
    wrong = torch.where(centre, -logits, logits)  # the logit of the wrong answer
    weight = (1 - heat).square().square() + centre
    return (weight * wrong.sigmoid().square() * F.softplus(wrong)).sum()


def _turn_squares(target: Tensor, angle: Tensor) -> Tensor:
    """Write each nearly square target with the side nearest to the predicted `angle` first.

    Which of its sides is longer is noise, and a network that averages the two answers is 45 degrees off.
    """
    x, y, w, h, turn = target.unbind(dim=1)
    swap = (w < _NEARLY_SQUARE * h) & (torch.cos(2 * (turn - angle)) < 0)
    turned = torch.stack([x, y, h, w, turn - torch.copysign(torch.full_like(turn, math.pi / 2), turn)], dim=1)
    return torch.where(swap[:, None], turned, target)


class JointLoss:
    """Gives the three weighted terms named in `TERMS`; their sum is the loss."""

    def __init__(self, config: Config) -> None:
        self.angle = config.angle
        self.weight = 0.0 if config.box_loss == "smooth_l1" else config.box_loss_weight
        self.box_loss = partial(getattr(rotloss, f"{config.box_loss}_loss"), **config.box_loss_options)
        try:
            self.box_loss(torch.ones(1, 5), torch.ones(1, 5))
        except TypeError as error:
            raise ValueError(f"--box-loss-options does not suit {config.box_loss}: {error}") from error

    def __call__(self, logits: Tensor, codes: Tensor, targets: Targets, objects: float, cells: float) -> Tensor:
        """`objects` and `cells` divide the sums: the batch's counts, averaged over processes."""
        codes = codes.flatten(0, 2).index_select(0, targets.cells)
        pred = decode_boxes(codes)
        target = targets.boxes if self.angle == "none" else _turn_squares(targets.boxes, pred[:, 4].detach())
        regression = rotloss.smooth_l1_loss(
            torch.cat([codes[:, :4], pred[:, 4:]], dim=1),
            torch.cat([target[:, :2], (target[:, 2:4] / 2).log(), target[:, 4:]], dim=1),
            beta=_BETA,
            angle_period=math.pi if self.angle == "vector" else None,
            reduction="sum",
        )
        if self.angle == "vector":  # the angle alone would leave the vector's length free
            unit = torch.cat([torch.cos(2 * target[:, 4:]), torch.sin(2 * target[:, 4:])], dim=1)
            regression = regression + F.smooth_l1_loss(codes[:, 4:], unit, beta=_BETA, reduction="sum")
        box = self.weight * self.box_loss(pred, target, reduction="sum") if self.weight else codes.new_zeros(())
        return torch.stack([focal_loss(logits, targets.heat) / objects, box / cells, regression / cells])
