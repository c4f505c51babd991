"""Pictures of detections."""

from collections.abc import Sequence

import cv2
import numpy as np
from matplotlib import colormaps

from bwpdet.images import Image
from bwpdet.inference import Objects


def draw_objects(image: Image, objects: Objects, classes: Sequence[str], threshold: float) -> None:
    """Outline, in place, the objects that score at least `threshold`, and name their colours in a corner."""
    shown = (objects.scores >= threshold).numpy()
    corners, labels = (objects.corners[shown] - 0.5).round().astype(np.int32), objects.classes.numpy()[shown]
    scale = max(max(image.shape[:2]) / 1500, 0.35)
    thickness = max(round(2 * scale), 1)
    for row, label in enumerate(np.unique(labels).tolist(), start=1):
        colour = [int(channel) for channel in colormaps["hsv"](label * 0.382 % 1, bytes=True)[:3]]
        cv2.polylines(image, list(corners[labels == label]), True, colour, thickness, cv2.LINE_AA)
        origin = (round(8 * scale), round(30 * scale * row))
        cv2.putText(image, classes[label], origin, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, thickness, cv2.LINE_AA)
