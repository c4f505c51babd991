"""Training curves and precision-recall plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bwpdet.legend import legend
from bwpdet.metrics import MEANS, Curve, Curves


def plot_history(path: Path, history: Sequence[Mapping[str, Any]], terms: Sequence[str]) -> None:
    """Plot the loss terms and the validation mAP against the epoch."""
    figure = Figure((10, 4), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    for axes, keys, title in (
        (losses, terms, "Training loss"),
        (scores, list(MEANS.values()), "Validation mAP"),
    ):
        for key in keys:
            rows = [row for row in history if row.get(key) is not None]
            axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], marker=".", label=key)
        axes.set(title=title, xlabel="epoch", ylim=(0, None))
        axes.legend()
    figure.savefig(path)


def _from_zero(curve: Curve) -> Curve:
    """A single detection would else draw nothing."""
    return Curve(np.append(0 * curve.recall[:1], curve.recall), np.append(curve.precision[:1], curve.precision))


def plot_precision_recall(path: Path, curves: Curves) -> None:
    """Plot each class's curve at IoUs of 0.5 and 0.75."""
    figure = Figure((12, 5), layout="constrained")
    scored = {name: curve for name, curve in curves.items() if curve}
    entries = legend(list(scored))
    for axes, threshold in zip(figure.subplots(1, 2), (0.5, 0.75), strict=True):
        lines = [
            axes.plot(*_from_zero(curve[threshold]), color=entry.colour)[0]
            for curve, entry in zip(scored.values(), entries, strict=True)
        ]
        axes.set(title=f"IoU > {threshold}", xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.01))
    key = figure.legend(lines, ["class"] * len(lines), loc="outside right upper", ncols=len(lines) // 21 + 1)
    for text, entry in zip(key.get_texts(), entries, strict=True):
        text.set(text=entry.text, fontproperties=Path(entry.font), parse_math=False)
    figure.savefig(path)
