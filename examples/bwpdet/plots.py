"""Training curves and precision-recall plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure

from bwpdet.metrics import THRESHOLDS, Curves


def plot_history(path: Path, history: Sequence[Mapping[str, Any]], terms: Sequence[str]) -> None:
    """Plot the loss terms and the validation mAP against the epoch."""
    figure = Figure((10, 4), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    for axes, keys, title in ((losses, terms, "Training loss"), (scores, ("map50", "map75"), "Validation mAP")):
        for key in keys:
            rows = [row for row in history if row.get(key) is not None]
            axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], marker=".", label=key)
        axes.set(title=title, xlabel="epoch", ylim=(0, None))
        axes.legend()
    figure.savefig(path)


def plot_precision_recall(path: Path, curves: Curves) -> None:
    """Plot each class's curve at each IoU threshold."""
    figure = Figure((12, 5), layout="constrained")
    scored = {name: curve for name, curve in curves.items() if curve}
    for axes, (key, threshold) in zip(figure.subplots(1, len(THRESHOLDS)), THRESHOLDS.items(), strict=True):
        axes.set_prop_cycle(color=colormaps["tab20"](range(20)))
        lines = [axes.plot(*curve[key])[0] for curve in scored.values()]
        axes.set(title=f"IoU > {threshold}", xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.01))
    for text in figure.legend(lines, list(scored), loc="outside right upper").get_texts():
        text.set_parse_math(False)
    figure.savefig(path)
