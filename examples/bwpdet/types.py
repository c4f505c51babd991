"""What the stages hand to each other. Boxes are rotloss's: `(x, y, w, h, radians)`, in pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import shapely
from numpy.typing import NDArray

from bwpdet.files import file_digest

if TYPE_CHECKING:
    from torch import Tensor

Array = NDArray[np.float64]
Image = NDArray[np.uint8]  # (height, width, 3), RGB
Row = tuple[list[float], str, bool]  # an outline as x1, y1, x2, y2, ...; its class name; whether it is difficult

PADDING = (114, 114, 114)  # the colour of what lies outside an image


class Pixels(Protocol):
    """An image, or what gives windows of one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, window: tuple[slice, slice], /) -> Image: ...


def _four_corners(outline: list[float]) -> Array | list[float]:
    """An outline that is no quadrilateral becomes the smallest rectangle around it."""
    if len(outline) == 8:
        return outline
    rectangle = shapely.oriented_envelope(shapely.MultiPoint(np.reshape(outline, (-1, 2))))
    return np.resize(shapely.get_coordinates(rectangle), 8)  # the ends repeat if all points are on a line


@dataclass(frozen=True)
class Labels:
    """The objects of one image, in file order."""

    corners: Array  # (N, 4, 2), pixels
    names: tuple[str, ...]
    difficult: NDArray[np.bool_]  # (N,)

    @classmethod
    def from_rows(cls, rows: Sequence[Row] = ()) -> "Labels":
        """Gather parsed objects. No rows make the labels of a background image."""
        corners = np.array([_four_corners(row[0]) for row in rows], dtype=np.float64).reshape(-1, 4, 2)
        return cls(corners, tuple(row[1] for row in rows), np.array([row[2] for row in rows], dtype=bool))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, kept: NDArray[np.bool_]) -> "Labels":
        return Labels(self.corners[kept], tuple(compress(self.names, kept)), self.difficult[kept])

    @property
    def zero_area(self) -> NDArray[np.bool_]:
        """Which objects have all four corners on one line."""
        spokes = self.corners[:, 1:] - self.corners[:, :1]
        turned = np.roll(spokes, 1, axis=1)
        cross = spokes[..., 0] * turned[..., 1] - spokes[..., 1] * turned[..., 0]
        return np.asarray(np.abs(cross).max(axis=1) <= 1e-9 * np.square(spokes).sum(axis=(1, 2)))


@dataclass(frozen=True)
class Scene:
    """One image and its objects. Where only labels are wanted, `image` may be the label file."""

    name: str
    image: Path
    labels: Labels
    label_file: Path | None = None

    @cached_property
    def digest(self) -> str:
        """Identifies the image by its content."""
        return file_digest(self.image)


class Objects(NamedTuple):
    """What was found in one scene."""

    boxes: "Tensor"  # (N, 5)
    scores: "Tensor"
    classes: "Tensor"  # indices into the detector's `classes`

    @property
    def corners(self) -> Array:
        """The boxes as `(N, 4, 2)` points."""
        import rotloss  # here, since `bwpdet evaluate` needs no torch

        return np.asarray(rotloss.box_convert(self.boxes.double(), "rotloss", "corners"))


class Detections(NamedTuple):
    """The detections of one class in all images."""

    images: list[str]
    scores: Array  # (N,)
    corners: Array  # (N, 4, 2)
