"""How the samples of a raster become 8-bit colours: which bands, and what stretch."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from bwpdet.files import some
from bwpdet.types import Image
from numpy.typing import NDArray

Stretch = tuple[float, float]  # the samples that become black and white

# Band descriptions for red, green and blue: in words, and as Sentinel-2 and Landsat 8 number them.
_DESCRIPTIONS = [("red", "green", "blue"), ("B4", "B3", "B2"), ("B04", "B03", "B02"), ("SR_B4", "SR_B3", "SR_B2")]


def measure_stretch(samples: NDArray[Any]) -> Stretch:
    """From 0 to the power of two above the brightest sample, which is the sensor's range as a rule.

    A sample counts for no more than the 98% point or three times the median, whichever is higher. So a cloud cannot
    darken the ground, and a sea stays darker than its one ship. Decibels have no zero, and span their own range.
    """
    values = samples[np.isfinite(samples)].astype(np.float64)
    # A border is often filled with the lowest value or the type's highest, without saying so.
    inner = values[(values > values.min(initial=math.inf)) & (values != 65535)]
    if not (values := inner if inner.size else values).size:
        return 0, 1
    lowest, tenth, median, high, highest = np.quantile(values, [0.001, 0.1, 0.5, 0.98, 0.999]).tolist()
    if tenth < 0 and lowest < highest:
        return lowest, highest
    bright = min(values.max(), max(high, 3 * median))
    return 0, 2.0 ** math.ceil(math.log2(bright)) if bright > 0 else 1


def apply_stretch(samples: NDArray[Any], stretch: Stretch) -> Image:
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
    band_descriptions: bool = True  # whether they choose the bands

    def __post_init__(self) -> None:
        if self.bands is not None and (len(self.bands) not in (1, 3) or min(self.bands) < 1):
            raise ValueError(f"--bands must be one or three band numbers, counted from 1, got {self.bands}")
        if self.stretch is not None and not 1e-30 < self.stretch[1] - self.stretch[0] < 1e30:
            raise ValueError(f"--stretch must be a lower and a higher value, got {self.stretch}")

    def choose_bands(self, image: object, colours: Sequence[str], descriptions: Sequence[str | None] = ()) -> list[int]:
        """Three band numbers, given each band's colour tag and description."""
        if self.bands is not None:
            if max(self.bands) > len(colours):
                raise ValueError(f"--bands names band {max(self.bands)}, and {image} has only {len(colours)}")
            return (list(self.bands) * 3)[:3]
        described = [text.lower() if text and text.isalpha() else text for text in descriptions]
        for names in (described if self.band_descriptions else [], colours):  # GDAL may tag bands that nobody named
            for wanted in _DESCRIPTIONS:
                if set(wanted) <= set(names):
                    return [names.index(name) + 1 for name in wanted]
        return [1, 2, 3] if len(colours) >= 3 else [1, 1, 1]

    def choose_stretch(self, samples: Iterable[NDArray[Any]]) -> Stretch:
        """The user's; else the run's, so that a chip looks as its scene does, unless it is plainly of another kind."""
        if self.stretch is not None:
            return self.stretch[0], self.stretch[1]
        own = measure_stretch(np.concatenate(list(samples)))
        if self.usual is None:
            return own
        black, white = self.usual
        low, high = ((value - black) / (white - black) for value in own)
        darkest = 1 / 16 if white == 2**16 else 1 / 128  # what fills 16 bits was made for display, and is never so dark
        return (black, white) if darkest <= high <= 4 and low < 0.9 else own

    def show(self, samples: NDArray[Any]) -> Image:
        """Render `(height, width)` or `(height, width, bands)` samples. Three 8-bit bands are RGB already."""
        if samples.ndim not in (2, 3) or not samples.size or np.atleast_3d(samples).shape[2] > max(len(samples), 16):
            raise ValueError(f"an image must have shape (height, width) or (height, width, bands), got {samples.shape}")
        samples = np.atleast_3d(samples)
        if samples.dtype == np.uint8 and samples.shape[2] == 3:
            return samples
        shown = samples.take(np.subtract(self.choose_bands("the array", [""] * samples.shape[2]), 1), axis=2)
        return shown if shown.dtype == np.uint8 else apply_stretch(shown, self.choose_stretch([shown]))


def report_stretches(stretches: Mapping[str, Stretch | None]) -> None:
    for black, white in sorted({stretch for stretch in stretches.values() if stretch}):
        names = [name for name, stretch in stretches.items() if stretch == (black, white)]
        print(f"{len(names)} images are stretched from {black:g} to {white:g}: {some(names)}")
