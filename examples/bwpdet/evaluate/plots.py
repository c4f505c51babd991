"""Training curves and precision-recall plots."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from bwpdet.evaluate.ap import MEANS, Curves
from bwpdet.predict.draw import legend
from matplotlib.figure import Figure


def plot_history(path: Path, history: Sequence[Mapping[str, Any]], terms: Sequence[str]) -> None:
    """Plot the loss terms and the validation mAP against the epoch."""
    figure = Figure((10, 4), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    for axes, keys, title in ((losses, terms, "Training loss"), (scores, list(MEANS.values()), "Validation mAP")):
        for key in keys:
            rows = [row for row in history if row.get(key) is not None]
            axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], marker=".", label=key)
        axes.set(title=title, xlabel="epoch", ylim=(0, None))
        axes.legend()
    figure.savefig(path)


def plot_precision_recall(path: Path, curves: Curves, *, area: bool = False) -> None:
    """Plot each class's curve at IoUs of 0.5 and 0.75, with its AP and the score threshold that gives the best F1."""
    scored = {name: curve for name, curve in curves.items() if curve}
    figure = Figure((12, 5 + len(scored) / 4), layout="constrained")
    for axes, iou in zip(figure.subplots(1, 2), (0.5, 0.75), strict=True):
        lines, captions = [], []
        for by_iou, entry in zip(scored.values(), legend(list(scored)), strict=True):
            recall, precision, scores = curve = by_iou[iou]
            # The line starts at a recall of 0, or a single detection would draw nothing.
            lines += axes.plot(np.r_[0 * recall[:1], recall], np.r_[precision[:1], precision], color=entry.colour)
            caption = f"{entry.text}: AP {curve.average_precision(area=area):.3f}"
            if recall.any():
                axes.plot(recall[best := curve.best()], precision[best], "o", color=entry.colour)
                caption += f", best F1 from a score of {math.floor(1000 * scores[best]) / 1000}"
            captions.append({"text": caption, "fontproperties": Path(entry.font), "parse_math": False})
        axes.set(title=f"IoU > {iou}", xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.01))
        key = axes.legend(lines, ["class"] * len(lines), loc="upper center", bbox_to_anchor=(0.5, -0.12))
        for text, properties in zip(key.get_texts(), captions, strict=True):
            text.update(properties)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
