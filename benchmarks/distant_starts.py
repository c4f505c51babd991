"""Count the thin boxes that each loss brings to their targets from starts that do not overlap them.

python -m benchmarks.distant_starts
"""

import math

import torch

import rotloss
from examples.fit_boxes import LOSSES, fit

COUNT = 64


def count(width: float) -> None:
    """Boxes 100 long start 120 to 300 away at any angle, and descend for 1,000 steps as in ``fit_boxes.py``."""
    turn, other_turn, bearing, distance = torch.rand(4, COUNT, generator=torch.Generator().manual_seed(0))
    target = torch.tensor([0.0, 0, 100, width, 0]).repeat(COUNT, 1)
    start = target.clone()
    target[:, 4], start[:, 4] = math.pi * turn, math.pi * other_turn
    start[:, :2] = torch.view_as_real(torch.polar(120 + 180 * distance, math.tau * bearing))
    print(f"100 x {width}")
    for name in ("JIoU", "KLD", "GWD", "DIoU", "GIoU"):
        boxes, _ = fit(LOSSES[name], start, target, 1000)
        arrived = (rotloss.box_iou(boxes, target, aligned=True) > 0.9).sum()
        print(f"{name:5} {arrived} of {COUNT} reach an IoU of 0.9; the longest side is {boxes[:, 2:4].max():.3g}")


if __name__ == "__main__":
    for side in (10, 5):
        count(side)
