"""Pictures of detections."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import PIL.Image
from bwpdet.evaluate.plots import LegendEntry
from bwpdet.imagery.read import strips, zoomed
from bwpdet.types import Image, Objects, Pixels
from PIL import ImageDraw, ImageFont

_MAX_PIXELS = 2**26
_MAX_SIDE = 65_000  # JPEG's limit


def draw_objects(scene: Pixels, objects: Objects, legend: Sequence[LegendEntry], threshold: float) -> Image:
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
        x, y = min(max(x, 0), image.shape[1] - round(62 * scale)), max(y - 4, round(25 * scale))
        cv2.rectangle(image, (x, y + 2), (x + round(62 * scale), y - round(25 * scale)), (0, 0, 0), cv2.FILLED)
        cv2.putText(image, f"{score:.2f}", (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, colours[label], 1, cv2.LINE_AA)
    top = PIL.Image.fromarray(image[: 2 * size * len(colours) + 1])
    for row, (label, colour) in enumerate(colours.items()):
        font = ImageFont.truetype(legend[label].font, size)
        start = (size / 4, size * (0.2 + 1.3 * row))
        ImageDraw.Draw(top).text(start, legend[label].text, colour, font, stroke_width=1, stroke_fill="black")
    image[: top.height] = np.asarray(top)
    return image
