"""How the samples of a raster become 8-bit colours: which bands, and what stretch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bwpdet.errors import some

Stretch = tuple[float, float]  # the samples that become black and white


def measure_stretch(samples: NDArray[Any]) -> Stretch:
    """From 0 to the power of two above the bright samples, which is the sensor's range as a rule.

    Those are all but the brightest 0.1%, and all up to ten times the median: a ship may be far less than 0.1% of a sea.
    Samples that are often negative, such as decibels, go from their 0.1% to their 99.9% point.
    """
    values = samples[np.isfinite(samples)].astype(np.float64)
    # A border is often filled with the lowest value or the type's highest, without saying so.
    inner = values[(values > values.min(initial=math.inf)) & (values != 65535)]
    if not (values := inner if inner.size else values).size:
        return 0, 1
    lowest, tenth, median, highest = np.quantile(values, [0.001, 0.1, 0.5, 0.999]).tolist()
    if tenth < 0 and lowest < highest:
        return lowest, highest
    bright = values.max(where=values <= 10 * median, initial=highest)
    return 0, 2.0 ** math.ceil(math.log2(bright)) if bright > 0 else 1


def usual_stretch(stretches: Sequence[Stretch]) -> Stretch | None:
    """One stretch for a set of images: the one that nine in ten of them do not exceed."""
    return sorted(stretches, key=lambda stretch: stretch[1])[len(stretches) * 9 // 10] if stretches else None


def apply_stretch(samples: NDArray[Any], stretch: Stretch) -> NDArray[np.uint8]:
    """256 equal steps from black to white. NaN is black."""
    black, white = stretch
    with np.errstate(over="ignore"):
        levels = np.subtract(samples, black, dtype=np.result_type(samples, np.float32))
        levels *= 256 / (white - black)
    return np.asarray(np.fmin(np.fmax(levels, 0, out=levels), 255, out=levels), np.uint8)


@dataclass(frozen=True)
class Rendering:
    """What a user chose, and what a run found in its training images."""

    bands: Sequence[int] | None = None  # red, green and blue, or one for grey; counted from 1
    stretch: Sequence[float] | None = None
    usual: Stretch | None = None

    def __post_init__(self) -> None:
        if self.bands is not None and (len(self.bands) not in (1, 3) or min(self.bands) < 1):
            raise ValueError(f"--bands must be one or three band numbers, counted from 1, got {self.bands}")
        if self.stretch is not None and not 1e-30 < self.stretch[1] - self.stretch[0] < 1e30:
            raise ValueError(f"--stretch must be a lower and a higher value, got {self.stretch}")

    def choose_bands(self, image: Path, colours: Sequence[str]) -> list[int]:
        """Three band numbers, given each band's colour tag."""
        if self.bands is not None:
            if max(self.bands) > len(colours):
                raise ValueError(f"--bands names band {max(self.bands)}, and {image} has only {len(colours)}")
            return (list(self.bands) * 3)[:3]
        if {"red", "green", "blue"} <= set(colours):
            return [colours.index(colour) + 1 for colour in ("red", "green", "blue")]
        return [1, 2, 3] if len(colours) >= 3 else [1, 1, 1]

    def choose_stretch(self, own: Stretch) -> Stretch:
        """The run's stretch, so that a chip looks as its scene does, unless the image is plainly of another kind."""
        if self.usual is None:
            return own
        black, white = self.usual
        low, high = ((value - black) / (white - black) for value in own)
        darkest = 1 / 16 if white == 2**16 else 1 / 128  # what fills 16 bits was made for display, and is never so dark
        return self.usual if darkest <= high <= 4 and low < 0.9 else own


def report_stretches(stretches: Mapping[str, Stretch | None]) -> None:
    """Say which images got which stretch."""
    for black, white in sorted({stretch for stretch in stretches.values() if stretch}):
        names = [name for name, stretch in stretches.items() if stretch == (black, white)]
        print(f"{len(names)} images are stretched from {black:g} to {white:g}: {some(names)}")
