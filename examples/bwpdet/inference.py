"""Detect objects in a scene of any size: tile, decode, merge."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

import rotloss
from bwpdet.coding import decode_peaks
from bwpdet.config import Config
from bwpdet.images import Image, Pixels
from bwpdet.labels import Array
from bwpdet.tiling import tile_grid
from bwpdet.zooming import pad_image, zoomed

SCORE_THRESHOLD = 0.02
NMS_THRESHOLD = 0.3
HORIZONTAL_NMS_THRESHOLD = 0.5  # horizontal boxes around slanted neighbours overlap even when they are right
_BATCH_PIXELS = 2**20
_Outputs = dict[bytes | int, tuple[Tensor, ...]]


class Objects(NamedTuple):
    """What was found in one scene."""

    boxes: Tensor  # (N, 5), scene pixels
    scores: Tensor
    classes: Tensor

    @property
    def corners(self) -> Array:
        """The boxes as `(N, 4, 2)` points."""
        return np.asarray(rotloss.box_convert(self.boxes.double(), "rotloss", "corners"))


@dataclass(frozen=True)
class Predictor:
    """Runs a network, which must be in evaluation mode, over scenes tiled as `config` says."""

    network: Callable[[Tensor], tuple[Tensor, Tensor]]
    config: Config
    device: torch.device
    score_threshold: float = SCORE_THRESHOLD
    nms_threshold: float | None = None

    @torch.no_grad()
    def __call__(self, image: Pixels) -> Objects:
        """The objects in `image`, best first, on the CPU."""
        # One buffer: a small tensor kept from each batch would pin the heap between large ones, gigabytes in all.
        found = bytearray()
        for zoom in self.config.zooms:
            for part in self._scan(image, zoom):
                found += torch.column_stack(part).float().cpu().numpy().tobytes()
        rows = torch.from_numpy(np.frombuffer(found, np.float32).reshape(-1, 7))
        boxes, scores, classes = rows[:, :5], rows[:, 5], rows[:, 6].long()
        usual = HORIZONTAL_NMS_THRESHOLD if self.config.angle == "none" else NMS_THRESHOLD
        keep = rotloss.nms(boxes, scores, usual if self.nms_threshold is None else self.nms_threshold, classes)
        return Objects(boxes[keep], scores[keep], classes[keep])

    def _scan(self, image: Pixels, zoom: float) -> Iterator[Objects]:
        """Each tile reports only the objects centred in its own part, so pieces cut off by its edge are left out."""
        size = self.config.size
        image = zoomed(image, zoom)
        tiles = tile_grid(image.shape[0], image.shape[1], size, self.config.overlap)
        step = max(_BATCH_PIXELS // size**2, 1)
        flat: _Outputs = {}
        for first in tqdm(range(0, len(tiles), step), f"zoom {zoom:.2g}", leave=False, disable=None, delay=2):
            batch = tiles[first : first + step]
            crops = [pad_image(image[y.start : y.start + size, x.start : x.start + size], size) for x, y in batch]
            logits, codes = self._run(crops, flat)
            index, boxes, scores, classes = decode_peaks(logits, codes, self.score_threshold)
            start, low, high = torch.tensor(batch, device=self.device)[index].unbind(dim=2)
            boxes[:, :2] += start
            own = ((boxes[:, :2] >= low) & (boxes[:, :2] <= high)).all(dim=1)
            boxes[:, :4] /= zoom
            yield Objects(boxes[own], scores[own], classes[own])

    def _run(self, crops: list[Image], flat: _Outputs) -> tuple[Tensor, Tensor]:
        """Tiles of one colour, such as fill a scene's no-data, all give the same. `flat` keeps the latest of them."""
        keys = [crop[0, 0].tobytes() if _is_flat(crop) else place for place, crop in enumerate(crops)]
        outputs = dict(flat)
        if new := {key: crop for key, crop in zip(keys, crops, strict=True) if key not in flat}:
            batch = self.network(torch.from_numpy(np.stack(list(new.values()))).to(self.device))
            outputs.update(zip(new, zip(*batch, strict=True), strict=True))
        if colours := {key: outputs[key] for key in keys if isinstance(key, bytes)}:
            flat.clear()
            flat.update(colours.items())
        logits, codes = zip(*(outputs[key] for key in keys), strict=True)
        return torch.stack(logits), torch.stack(codes)


def _is_flat(image: Image) -> bool:
    return bool((image[0] == image[0, 0]).all() and (image == image[0]).all())
