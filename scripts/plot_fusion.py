"""Draws the README's picture: the detector of docs/your-detector.md, with NMS and with fusion.

python scripts/plot_fusion.py docs/images/fusion.png
"""

import argparse
import re
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from torch import Tensor

import rotloss

PAGE = Path(__file__).parents[1] / "docs" / "your-detector.md"
SIDE = 96  # of the scene, in pixels
LOWEST_SCORE = 0.2
PANELS: dict[str, dict[str, Any]] = {
    "Candidates of four turns": {"merge": "nms", "iou_threshold": 1.0},
    "NMS": {"merge": "nms"},
    "Fusion": {"merge": "fuse"},
}


def run_page() -> dict[str, Any]:
    """The names that the page's code defines, its trained detector among them."""
    names: dict[str, Any] = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    return names


def draw_boxes(axes: Axes, boxes: Tensor, **style: Any) -> None:
    axes.add_collection(PolyCollection(rotloss.box_convert(boxes, "rotloss", "corners").tolist(), **style))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    page = run_page()
    (image,), (objects,) = page["scenes"](1, SIDE)
    figure = Figure(figsize=(10.5, 3.9), layout="constrained")
    for axes, (title, options) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        boxes, scores, _ = rotloss.scan(page["detector"], image, views=4, **options)
        boxes, is_merged = boxes[scores > LOWEST_SCORE], "iou_threshold" not in options
        if is_merged:
            title += f": mean IoU {rotloss.box_iou(objects, boxes).amax(1).mean():.2f}"
        draw_boxes(axes, objects, facecolors="0.8")
        draw_boxes(axes, boxes, facecolors="none", edgecolors="tab:blue", linewidths=1.2 if is_merged else 0.3)
        axes.set(title=title, xlim=(-4, SIDE + 4), ylim=(SIDE + 4, -4), aspect="equal", xticks=[], yticks=[])
    figure.savefig(args.picture, dpi=90)


if __name__ == "__main__":
    main()
