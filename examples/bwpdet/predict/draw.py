"""Pictures of detections, and a colour and a readable name for each class, whatever its script."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image
from anyascii import anyascii
from bwpdet.imagery.zoom import strips, zoomed
from bwpdet.types import Image, Objects, Pixels
from matplotlib import colormaps, font_manager
from PIL import ImageDraw, ImageFont

_MAX_PIXELS = 2**26
_MAX_SIDE = 65_000  # JPEG's limit
_PAIRED = [colormaps["tab20"](index)[:3] for index in range(20)]
# Blue, which is hard to see on water, does not come first.
_COLOURS = [*_PAIRED[2::2], _PAIRED[0], *_PAIRED[1::2], *(colormaps["tab20b"](index)[:3] for index in range(20))]


class Entry(NamedTuple):
    """One class in a legend."""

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


def legend(classes: Sequence[str]) -> list[Entry]:
    """A name that no installed font can show is transliterated, and gains its code points if another then equals it."""
    texts = [name if _font_for(name) else anyascii(name) for name in classes]
    counts = Counter(texts)
    entries = []
    for number, (name, text) in enumerate(zip(classes, texts, strict=True)):
        if text != name and (counts[text] > 1 or not text.strip()):
            text = f"{text} ({' '.join(f'U+{ord(character):04X}' for character in name if not character.isascii())})"
        entries.append(Entry(text, _font_for(text) or str(_font_for("")), _COLOURS[number % len(_COLOURS)]))
    return entries


def draw_objects(scene: Pixels, objects: Objects, legend: Sequence[Entry], threshold: float) -> Image:
    """Outline the objects that score at least `threshold`, with scores and a legend. A large scene is shrunk."""
    height, width = scene.shape[:2]
    zoom = 1 / math.ceil(max(math.sqrt(height * width / _MAX_PIXELS), height / _MAX_SIDE, width / _MAX_SIDE))
    image = np.concatenate(list(strips(zoomed(scene, zoom), zoom)))
    shown = (objects.scores >= threshold).numpy()
    corners, labels = (objects.corners[shown] * zoom - 0.5).round().astype(np.int32), objects.classes.numpy()[shown]
    size = max(max(image.shape[:2]) // 50, 11)
    colours = {label: tuple(round(255 * part) for part in legend[label].colour) for label in np.unique(labels).tolist()}
    for label, colour in colours.items():
        cv2.polylines(image, list(corners[labels == label]), True, colour, max(round(size / 15), 1), cv2.LINE_AA)
    for outline, label, score in zip(corners, labels.tolist(), objects.scores[shown].tolist(), strict=True):
        scale = min(max(math.sqrt(cv2.contourArea(outline)) / 100, 0.4), size / 30)  # about 25 pixels high at 1
        x, y = outline[outline[:, 1].argmin()].tolist()
        place = (min(max(x, 0), image.shape[1] - round(75 * scale)), max(y - 2, round(25 * scale)))
        cv2.putText(image, f"{score:.2f}", place, cv2.FONT_HERSHEY_SIMPLEX, scale, colours[label], 1, cv2.LINE_AA)
    top = PIL.Image.fromarray(image[: 2 * size * len(colours) + 1])
    for row, (label, colour) in enumerate(colours.items()):
        font = ImageFont.truetype(legend[label].font, size)
        start = (size / 4, size * (0.2 + 1.3 * row))
        ImageDraw.Draw(top).text(start, legend[label].text, colour, font, stroke_width=1, stroke_fill="black")
    image[: top.height] = np.asarray(top)
    return image
