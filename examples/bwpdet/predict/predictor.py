"""Detect objects in a scene of any size: the network and its decoding, under `rotloss.scan`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from bwpdet.config import SCORE_THRESHOLD, Config
from bwpdet.imagery.raster import Raster
from bwpdet.imagery.read import zoomed
from bwpdet.imagery.stretch import Rendering
from bwpdet.model.coding import decode_peaks
from bwpdet.train.checkpoint import Checkpoint
from bwpdet.train.distributed import choose_device
from bwpdet.types import PADDING, Detections, Image, Objects, Pixels
from numpy.typing import ArrayLike
from torch import Tensor

import rotloss

NMS_THRESHOLD = 0.3
HORIZONTAL_NMS_THRESHOLD = 0.5  # horizontal boxes around slanted neighbours overlap even when they are right
FUSED_CELL_SCORE = 0.05  # for fusion, a cell that scores more gives its box although it is no peak
_Candidates = tuple[Tensor, ...]  # the boxes, scores and classes of one tile, not merged yet


def group_by_class(found: Mapping[str, Objects], classes: Sequence[str]) -> dict[str, Detections]:
    """Regroup the objects of each image."""
    images = np.repeat(np.array(list(found), object), [len(objects.scores) for objects in found.values()])
    scores = np.concatenate([objects.scores.double().numpy() for objects in found.values()])
    corners = np.concatenate([objects.corners for objects in found.values()])
    labels = np.concatenate([objects.classes.numpy() for objects in found.values()])
    masks = {name: labels == number for number, name in enumerate(classes)}
    return {name: Detections(images[mask].tolist(), scores[mask], corners[mask]) for name, mask in masks.items()}


class _ChannelsFirst:
    """An image as `rotloss.scan` slices it."""

    def __init__(self, image: Pixels) -> None:
        self._image, self.shape = image, (3, *image.shape[:2])

    def __getitem__(self, window: tuple[slice, slice, slice]) -> Image:
        channels, rows, columns = window
        return self._image[rows, columns].transpose(2, 0, 1)[channels]


@dataclass(frozen=True)
class Predictor:
    """Runs a network, which must be in evaluation mode, over scenes tiled as `config` says. See `load`."""

    network: Callable[[Tensor], tuple[Tensor, Tensor]]
    config: Config
    device: torch.device
    score: float = SCORE_THRESHOLD
    nms: float | None = None
    merge: str = "fuse"
    views: int = 1
    classes: Sequence[str] = ()
    rendering: Rendering = field(default_factory=Rendering)

    @property
    def iou_threshold(self) -> float:
        """Candidates that overlap by more are one object."""
        usual = HORIZONTAL_NMS_THRESHOLD if self.config.angle == "none" else NMS_THRESHOLD
        return usual if self.nms is None else self.nms

    def __call__(self, image: Path | Raster | ArrayLike) -> Objects:
        """The objects, best first and on the CPU, in an image file or in `(height, width, bands)` samples."""
        if isinstance(image, str | Path):
            image = Raster(Path(image), self.rendering)
        pixels = image if isinstance(image, Raster) else self.rendering.show(np.asarray(image))
        boxes, scores, classes = rotloss.scan(
            partial(self._candidates, flat={}),
            {zoom: _ChannelsFirst(zoomed(pixels, zoom)) for zoom in self.config.zooms},
            tile=self.config.size,
            overlap=self.config.overlap,
            views=self.views,
            iou_threshold=self.iou_threshold,
            merge=self.merge,
            fill=PADDING[0],
        )
        wanted = scores >= self.score
        return Objects(boxes[wanted].cpu(), scores[wanted].cpu(), classes[wanted].cpu())

    def decode(self, logits: Tensor, codes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """As `decode_peaks`. Fusion gains from the candidates that score too little to be reported."""
        if self.merge == "fuse":
            return decode_peaks(logits, codes, min(self.score, SCORE_THRESHOLD), FUSED_CELL_SCORE)
        return decode_peaks(logits, codes, self.score)

    def _candidates(self, tiles: Tensor, flat: dict[bytes | int, _Candidates]) -> list[_Candidates]:
        """Tiles of one colour, such as fill a scene's no-data, all give the same. `flat` keeps that, by the colour."""
        crops = list(tiles.permute(0, 2, 3, 1).numpy())
        keys = [crop[0, 0].tobytes() if _is_flat(crop) else place for place, crop in enumerate(crops)]
        found = dict(flat)
        if new := {key: crop for key, crop in zip(keys, crops, strict=True) if key not in flat}:
            batch = torch.from_numpy(np.stack(list(new.values()))).contiguous().to(self.device)
            index, *columns = self.decode(*self.network(batch))
            counts = index.bincount(minlength=len(new)).tolist()
            found |= zip(new, zip(*(column.split(counts) for column in columns), strict=True), strict=True)
            flat |= {key: found[key] for key in new if isinstance(key, bytes)}
        return [found[key] for key in keys]


def _is_flat(image: Image) -> bool:
    return bool((image[0] == image[0, 0]).all() and (image == image[0]).all())


def load(
    checkpoint: str | Path,
    *,
    device: str | torch.device | None = None,
    score: float = SCORE_THRESHOLD,
    nms: float | None = None,
    merge: str = "fuse",
    views: int = 1,
    bands: Sequence[int] | None = None,
    stretch: Sequence[float] | None = None,
) -> Predictor:
    """The detector of a run's folder or its `last.pt`. The other arguments are the options of `bwpdet predict`.

    Call it on a path or an array for `(boxes, scores, classes)`; its own `classes` holds their names. An array with
    three 8-bit bands is taken for RGB. Any other gets the bands and the stretch that a file would.
    """
    stored, where = Checkpoint.load(Path(checkpoint)), choose_device(device)
    rendering = replace(stored.rendering, bands=bands or stored.config.bands, stretch=stretch or stored.config.stretch)
    network = stored.network().to(where)
    return Predictor(network, stored.config, where, score, nms, merge, views, stored.classes, rendering)
