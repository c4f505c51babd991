"""Views and tiles: an Ultralytics network as the detector of ``rotloss.scan``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor
from ultralytics.utils.checks import check_imgsz

import rotloss

from ._merging import Merger, as_rows, main_output

_GREY = 114  # Ultralytics' padding, of 255


def scans(views: int, tile: object) -> bool:
    """Whether these settings ask for more than one pass over an image."""
    return views != 1 or bool(tile)


@dataclass(frozen=True)
class Scanner:
    """Runs ``network``, an ``AutoBackend``, with the ``views`` and ``tile_overlap`` of ``settings``."""

    network: Any
    merger: Merger
    settings: Any
    tile: bool | int | list[int]  # as Ultralytics' setting

    def __post_init__(self) -> None:
        fixed = self.network.format != "pt" and not getattr(self.network, "dynamic", False)
        if fixed and len(set(self._input_shape())) > 1:
            raise ValueError(
                f"augment, views and tile need a square or a dynamic export, and this one takes {self._input_shape()}"
            )

    def __call__(self, image: Tensor | NDArray[np.uint8]) -> Tensor:
        """The rows of a ``(C, H, W)`` tensor as the network takes it, or an ``(H, W, C)`` array as OpenCV reads it."""
        is_array = isinstance(image, np.ndarray)
        boxes, scores, labels = rotloss.scan(
            self._detect_in_bytes if is_array else self._detect,
            np.atleast_3d(image).transpose(2, 0, 1) if is_array else image,
            tile=self._tile_side(),
            overlap=self.settings.tile_overlap,
            views=self.settings.views,
            iou_threshold=self.merger.iou,
            merge=self.merger.merge,
            agnostic=self.merger.agnostic,
            fill=_GREY if is_array else _GREY / 255,
            batch_size=self._batch_size(),
            progress=bool(self.settings.verbose),
        )
        return as_rows(boxes, scores, labels)[self.merger.reported(scores)]

    def _input_shape(self) -> list[int]:
        return list(check_imgsz(self.settings.imgsz, stride=self.network.stride, min_dim=2))

    def _tile_side(self) -> int | None:
        if isinstance(self.tile, bool):
            return max(self._input_shape()) if self.tile else None
        if np.ptp(self.tile):
            raise ValueError(f"tile must be square, got {self.tile}")
        return int(np.max(self.tile))

    def _batch_size(self) -> int:
        """An export has its own. Otherwise it follows the network's input, which a small tile is enlarged to."""
        if self.network.format != "pt":
            return int(self.network.batch)
        return max(2**20 // max(self._input_shape()) ** 2, 1)

    def _detect_in_bytes(self, tiles: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        tiles = tiles.to(self.network.device)
        return self._detect((tiles.flip(1) if tiles.shape[1] == 3 else tiles).float().div_(255))  # BGR to RGB

    def _detect(self, tiles: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """A tile is resized to ``imgsz``, as an image would be."""
        zoom, tile, side = 1.0, self._tile_side(), max(self._input_shape())
        if tile is not None and tile != side:
            tiles, zoom = F.interpolate(tiles, (side, side), mode="bilinear"), side / tile
        found = [self.merger.candidates(output) for output in main_output(self.network(tiles))]
        for candidates in found:
            candidates.boxes[:, :4] /= zoom
        return [(each.boxes, each.scores, each.labels) for each in found]
