"""What defines one training run of the study."""

from functools import cache
from typing import Any, NamedTuple

import torch

import rotloss

# Each label's loss and options. "stock" is Ultralytics with no part of rotloss in it, and "default" is what a host's
# user gets from rotloss without choosing anything.
LOSSES: dict[str, tuple[str, dict[str, Any]]] = {
    "jiou-log": ("jiou", {"center_weight": 1.0, "mode": "log"}),
    "jiou-linear": ("jiou", {"center_weight": 1.0, "mode": "linear"}),
    "jiou-concentric": ("jiou", {"center_weight": 0.0, "mode": "log"}),
    **{name: (name, {}) for name in ("iou", "diou", "giou", "kld", "probiou", "smooth_l1")},
}


class Arm(NamedTuple):
    """One way to train a host."""

    loss: str
    exact_assigner: bool = False
    gain: float = 1.0  # times the matched gain


class Run(NamedTuple):
    """The key of one row of scores."""

    stage: str  # "base", "screen" or "confirm"
    host: str
    data: str
    arm: Arm
    seed: int
    epochs: int

    @property
    def fine_tunes(self) -> bool:
        """Whether it starts from a base."""
        return self.stage != "base" and self.host in ("yolo", "bwp")

    @property
    def rate(self) -> float:
        """The highest learning rate."""
        return 1e-3 if self.fine_tunes else 2e-3

    @property
    def name(self) -> str:
        return "_".join(map(str, (self.stage, self.host, self.data, *self.arm, self.seed, self.epochs)))


def _pull(label: str) -> float:
    """The mean length of a loss's gradient on boxes that overlap their targets by about 0.75."""
    generator = torch.Generator().manual_seed(0)
    target = torch.zeros(4096, 5)
    target[:, 2], target[:, 3] = 1, 0.2 + 0.8 * torch.rand(4096, generator=generator)
    units = torch.cat([target[:, 2:4], target[:, 2:4], target[:, 3:4]], dim=1)
    error = (0.08 * torch.randn(4096, 5, generator=generator)).requires_grad_()
    name, options = LOSSES[label]
    getattr(rotloss, f"{name}_loss")(target + units * error, target, reduction="sum", **options).backward()
    assert error.grad is not None
    return float(error.grad.norm(dim=1).mean())


@cache
def matched_gain(label: str, like: str) -> float:
    """The factor with which one loss pulls on a nearly right box as hard as another."""
    return round(_pull(like) / _pull(label), 2)
