"""SmoothL1 (BWP-Det, equation 6)."""

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss


def smooth_l1(pred: Tensor, target: Tensor, beta: float, angle_period: float) -> Tensor:
    """One value for each of the five numbers."""
    if not angle_period:
        return of_difference(pred - target, beta)
    gap, turn = (pred - target).split([4, 1], -1)
    return of_difference(torch.cat([gap, turn - (turn / angle_period).round() * angle_period], -1), beta)


def of_difference(difference: Tensor, beta: float) -> Tensor:
    return smooth_l1_loss(difference, torch.zeros_like(difference), reduction="none", beta=beta)
