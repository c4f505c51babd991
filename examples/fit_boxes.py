"""Moves perturbed boxes onto their targets with each loss, and prints the exact IoU reached and the time per step.

python examples/fit_boxes.py                 # generated boxes
python examples/fit_boxes.py P0706.txt       # the boxes of a DOTA label file
"""

import argparse
import functools
import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from bwpdet.cli import exit_on_error
from bwpdet.data.dota import read_dota
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from torch import Tensor

import rotloss

LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "JIoU": rotloss.jiou_loss,
    "GWD": rotloss.gwd_loss,
    "SmoothL1": functools.partial(rotloss.smooth_l1_loss, angle_period=math.pi),
    "KLD": rotloss.kld_loss,
    "ProbIoU": rotloss.probiou_loss,
    "KFIoU": rotloss.kfiou_loss,
    "IoU": rotloss.iou_loss,
    "GIoU": rotloss.giou_loss,
    "DIoU": rotloss.diou_loss,
}


def generated_boxes() -> Tensor:
    centres = torch.cartesian_prod(torch.arange(5.0), torch.arange(4.0)) * 100
    length, aspect, turn = torch.rand(3, len(centres))
    w = 50 + 40 * length
    return torch.stack([*centres.T, w, w / (1.5 + 3 * aspect), (turn - 0.5) * math.pi], -1)


def labelled_boxes(path: Path) -> Tensor:
    labels = read_dota(path)
    if labels.zero_area.all():
        raise ValueError(f"{path} has no box with an area")
    if labels.zero_area.any():
        print(f"left out {labels.zero_area.sum()} of {len(labels)} boxes, which have no area")
    return rotloss.box_convert(torch.from_numpy(labels.corners[~labels.zero_area]), "corners", "rotloss").float()


def decode(offsets: Tensor, anchors: Tensor) -> Tensor:
    """As in a detector's head: shifts in units of the anchor's size, logarithms of the sides, and a turn."""
    shift, stretch, turn = offsets.split([2, 2, 1], -1)
    centre, sides, angle = anchors.split([2, 2, 1], -1)
    return torch.cat([centre + shift * sides.prod(-1, keepdim=True).sqrt(), sides * stretch.exp(), angle + turn], -1)


def fit(loss: Callable[[Tensor, Tensor], Tensor], start: Tensor, target: Tensor, steps: int) -> tuple[Tensor, float]:
    """The fitted boxes, and the seconds that a step took."""
    offsets = torch.zeros_like(start, requires_grad=True)
    optimizer = torch.optim.Adam([offsets], lr=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    began = time.perf_counter()
    for _ in range(steps):
        optimizer.zero_grad()
        loss(decode(offsets, start), target).backward()
        optimizer.step()
        schedule.step()
    return decode(offsets, start).detach().cpu(), (time.perf_counter() - began) / steps


def draw(panels: dict[str, Tensor], target: Tensor, path: Path) -> None:
    figure = Figure(figsize=(12.5, 4.8), layout="constrained")
    for axes, (title, boxes) in zip(figure.subplots(2, 5).flat, panels.items(), strict=True):
        for shown, face, edge in [(target, "0.8", "none"), (boxes, "none", "tab:blue")]:
            corners = rotloss.box_convert(shown, "rotloss", "corners").tolist()
            axes.add_collection(PolyCollection(corners, facecolors=face, edgecolors=edge, linewidths=0.8))
        axes.autoscale()
        axes.invert_yaxis()
        axes.set(title=title, aspect="equal", xticks=[], yticks=[])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100 if len(target) < 100 else 250)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", nargs="?", type=Path, help="a DOTA label file")
    parser.add_argument("--out", type=Path, default=Path("fit_boxes.png"), help="the picture (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--device", default="cuda" if rotloss.backends().cuda else "cpu")
    args = parser.parse_args()
    if args.steps < 1:
        parser.error(f"--steps must be at least 1, got {args.steps}")

    torch.manual_seed(0)
    with exit_on_error():
        target = labelled_boxes(args.labels) if args.labels else generated_boxes()
    start = decode(torch.randn_like(target) * 0.3, target)
    print(f"{len(target)} boxes on {rotloss.backends().cpu if args.device == 'cpu' else args.device}")
    print(f"{'':10}{'mean IoU':>10}{'lowest':>10}{'us/step':>10}")

    panels = {}
    for name, loss in {"start": None, **LOSSES}.items():
        boxes, seconds = fit(loss, start.to(args.device), target.to(args.device), args.steps) if loss else (start, 0)
        iou = rotloss.box_iou(boxes, target, aligned=True)
        print(f"{name:10}{iou.mean():10.4f}{iou.min():10.4f}" + (f"{seconds * 1e6:10.0f}" if loss else ""))
        panels[f"{name}: IoU {iou.mean():.3f}"] = boxes
    draw(panels, target, args.out)
    print(f"saved {args.out}")


if __name__ == "__main__":
    main()
