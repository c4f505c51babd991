"""Training curves and precision-recall plots, with a colour and a readable name for each class, whatever its script."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from anyascii import anyascii
from bwpdet.evaluate.ap import MEANS, Curves
from matplotlib import colormaps, font_manager
from matplotlib.figure import Figure

_PAIRED = [colormaps["tab20"](index)[:3] for index in range(20)]
# Blue, which is hard to see on water, does not come first.
_COLOURS = [*_PAIRED[2::2], _PAIRED[0], *_PAIRED[1::2], *(colormaps["tab20b"](index)[:3] for index in range(20))]


class LegendEntry(NamedTuple):
    text: str
    font: str  # a file that has all its characters
    colour: tuple[float, float, float]


@cache
def _font_for(text: str) -> str | None:
    installed = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.style != "normal", font.weight != 400))
    # The Last Resort font claims every character, and draws the same box for a whole script.
    for path in ["", *(font.fname for font in installed if "lastresort" not in font.name.lower().replace(" ", ""))]:
        try:
            face = font_manager.get_font(path or font_manager.findfont("DejaVu Sans"))
        except (OSError, RuntimeError):  # removed since matplotlib listed it
            continue
        if all(face.get_char_index(ord(character)) for character in text):
            return str(face.fname)
    return None


def legend(classes: Sequence[str]) -> list[LegendEntry]:
    """A name that no installed font can show is transliterated, and gains its code points if another then equals it."""
    texts = [name if _font_for(name) else anyascii(name) for name in classes]
    counts = Counter(texts)
    entries = []
    for number, (name, text) in enumerate(zip(classes, texts, strict=True)):
        if text != name and (counts[text] > 1 or not text.strip()):
            text = f"{text} ({' '.join(f'U+{ord(character):04X}' for character in name if not character.isascii())})"
        entries.append(LegendEntry(text, _font_for(text) or str(_font_for("")), _COLOURS[number % len(_COLOURS)]))
    return entries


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
                f1 = 2 * recall * precision / (recall + precision + 1e-300)
                best = np.where(np.diff(scores, append=-np.inf) < 0, f1, -1).argmax()  # ties pass or fail together
                axes.plot(recall[best], precision[best], "o", color=entry.colour)
                caption += f", best F1 from a score of {math.floor(1000 * scores[best]) / 1000}"
            captions.append({"text": caption, "fontproperties": Path(entry.font), "parse_math": False})
        axes.set(title=f"IoU > {iou}", xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.01))
        key = axes.legend(lines, ["class"] * len(lines), loc="upper center", bbox_to_anchor=(0.5, -0.12))
        for text, properties in zip(key.get_texts(), captions, strict=True):
            text.update(properties)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
