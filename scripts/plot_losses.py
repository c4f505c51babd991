"""Draws the plots of docs/choosing-a-loss.md.

python scripts/plot_losses.py docs/images
"""

import argparse
import math
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

import rotloss

LOSSES = ["jiou", "gwd", "kld", "probiou", "kfiou", "giou", "diou", "smooth_l1"]
DEGREES = torch.linspace(0, 180, 721, dtype=torch.float64)


def box(x: Tensor | float = 0, aspect: Tensor | float = 4, degrees: Tensor | float = 0) -> Tensor:
    """Boxes of area 1."""
    columns = x, 0, aspect**0.5, aspect**-0.5, degrees * math.pi / 180
    return torch.stack(torch.broadcast_tensors(*(torch.as_tensor(v, dtype=torch.float64) for v in columns)), -1)


def against_iou(path: Path) -> None:
    aspect, offset = torch.logspace(0, 1.3, 200), torch.linspace(0, 2, 200)
    sweeps = {
        "angle in degrees, 4:1 boxes": (DEGREES, box(degrees=DEGREES), box()),
        "angle in degrees, squares": (DEGREES, box(aspect=1, degrees=DEGREES), box(aspect=1)),
        "aspect ratio, 15 degrees apart": (aspect, box(aspect=aspect, degrees=15), box(aspect=aspect)),
        "offset in lengths, 4:1 boxes": (offset, box(x=2 * offset), box()),
    }
    figure = Figure(figsize=(11, 13), layout="constrained")
    for row, name in zip(figure.subplots(len(LOSSES), len(sweeps), sharex="col", sharey="row"), LOSSES, strict=True):
        for axes, (label, (x, pred, target)) in zip(row, sweeps.items(), strict=True):
            axes.plot(x, rotloss.iou_loss(pred, target, reduction="none"), color="0.6", label="iou_loss: 1 - IoU")
            axes.plot(x, getattr(rotloss, f"{name}_loss")(pred, target, reduction="none"), label="the row's loss")
            axes.set(title=label if name == LOSSES[0] else "", xlabel=label if name == LOSSES[-1] else "")
        row[0].set_ylabel(f"{name}_loss")
    figure.axes[1].legend()
    figure.savefig(path, dpi=85)


def figure_6(path: Path) -> None:
    def deviation(aspect: float, n: int | None) -> Tensor:
        pair = box(aspect=aspect, degrees=DEGREES), box(aspect=aspect)
        return rotloss.box_iou(*pair, aligned=True) - rotloss.jiou(*pair, n=n)

    figure = Figure(figsize=(11, 6.5), layout="constrained")
    a, b, c, d = figure.subplots(2, 2).flat
    for n in (18, 36, 90, 720):
        a.plot(DEGREES, deviation(5, n), label=f"n = {n}")
    counts = [4 * 2**k for k in range(11)]
    for aspect in (1, 2, 5, 20):
        label = f"aspect ratio {aspect}"
        (line,) = b.plot(DEGREES, deviation(aspect, None), label=label)
        style = {"label": label, "color": line.get_color()}
        c.plot(DEGREES, rotloss.jiou(box(aspect=aspect, degrees=DEGREES), box(aspect=aspect)), **style)
        d.loglog(counts, [deviation(aspect, n).abs().max() for n in counts], ".-", **style)
    a.set(title="(a) By n, at aspect ratio 5", xlabel="angle in degrees", ylabel="IoU - JIoU")
    b.set(title="(b) By aspect ratio, closed form", xlabel="angle in degrees", ylabel="IoU - JIoU")
    c.set(title="(c) JIoU itself", xlabel="angle in degrees", ylabel="JIoU")
    d.set(title="(d) The worst angle", xlabel="n", ylabel="largest |IoU - JIoU|")
    for axes in (a, b, c, d):
        axes.legend(fontsize=8)
    figure.savefig(path, dpi=85)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    against_iou(folder / "losses.png")
    figure_6(folder / "jiou_deviation.png")


if __name__ == "__main__":
    main()
