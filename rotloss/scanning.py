"""Runs any detector over an image of any size: cuts tiles, shows each in several views, and merges what is found."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from . import _inputs, _options
from ._profiling import profiled
from ._tiling import Tile, tile_grid
from ._views import VIEWS, View
from .overlap import fuse, nms

__all__ = ["scan"]

_BATCH_PIXELS = 2**20
_MAX_OVERLAP = 0.9
_MAX_TILES = 2**22


class Sliceable(Protocol):
    """A ``(C, H, W)`` tensor or array, or anything that gives one for ``image[:, top:bottom, left:right]``."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, window: tuple[slice, slice, slice], /) -> Any: ...


class Detections(NamedTuple):
    """What :func:`scan` found, best first."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor


Detector = Callable[[Tensor], Iterable[Sequence[Tensor]]]


class _Candidates(NamedTuple):
    """Boxes that are not merged yet, with the number of the view in which each was found."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor
    views: Tensor


class _Shown(NamedTuple):
    """One view of one tile."""

    tile: Tile
    view_number: int
    pixels: Tensor


@profiled("scan")
@torch.no_grad()
def scan(
    detector: Detector,
    image: Sliceable | Mapping[float, Sliceable],
    *,
    tile: int | None = None,
    overlap: float = 0.25,
    views: int = 1,
    iou_threshold: float = 0.5,
    merge: str = "fuse",
    agnostic: bool = False,
    fill: float = 0,
    batch_size: int | None = None,
    progress: bool = True,
) -> Detections:
    """``(boxes, scores, labels)`` of a whole image, in its pixels, best first, on the device of the detector's output.

    The origin is the outer corner of the first pixel. Beyond a batch of tiles, memory follows the number of candidates.
    It is a loop in Python around the detector, and cannot be exported.

    Args:
        detector: Takes ``(B, C, h, w)`` tiles, in the image's type and on its device. For each it gives ``(N, 5)``
            boxes in the tile's pixels, ``(N,)`` scores from 0 to 1 and ``(N,)`` labels, **before NMS**. Let it give
            candidates down to a score of about 0.01, and apply your own threshold to the result.
        image: ``(C, H, W)``: a tensor, an array, or anything with a ``shape`` that slices like them, such as a memory
            map. It is read a tile at a time, row by row. For several scales, pass ``{1: image, 0.5: half_size}``.
        tile: The side of the square tiles. None shows the image whole. The last row and column end at the image's
            edge. Over 2^22 tiles are refused.
        overlap: The share of a tile that the next one covers too, up to 0.9. A tile reports the candidates centred
            on its side of each overlap, plus a margin of an eighth of the overlap. So it sees the whole of an object up
            to three quarters as long as the overlap. The pieces of a longer one are not joined.
        views: 1; 2, with the half turn; 4, the quarter turns; or 8, with their mirror images. A fused score is the
            mean over the views of each one's best candidate. Scales are not views: one is enough to find an object. Use
            views only if the detector knows objects at every angle, as one for aerial images does.
        iou_threshold: Candidates that overlap by more are one object.
        merge: ``"fuse"`` for :func:`fuse`, or ``"nms"`` for :func:`nms`.
        agnostic: Merge candidates of different labels too. The best one's label stays.
        fill: The value with which an image smaller than ``tile`` is extended to the right and downwards.
        batch_size: The most tiles in one call of the detector. By default, as many as make about a million pixels.
        progress: Show a bar on a terminal, once the work has taken two seconds.
    """
    _options.choice("merge", merge, ("fuse", "nms"))
    _options.flag("agnostic", agnostic)
    _options.share("iou_threshold", iou_threshold)
    if _options.samples("views", views) not in VIEWS:
        raise ValueError(f"views must be 1, 2, 4 or 8, got {views!r}")
    if _options.number("overlap", overlap) > _MAX_OVERLAP:
        raise ValueError(f"overlap must be from 0 to {_MAX_OVERLAP}, got {overlap!r}")
    for name, count in (("tile", tile), ("batch_size", batch_size)):
        if count is not None:
            _options.samples(name, count)
    scales = image if isinstance(image, Mapping) else {1.0: image}
    if not scales:
        raise ValueError("image must hold at least one scale, got an empty mapping")
    levels = [_Level.plan(pixels, scale, tile, overlap) for scale, pixels in scales.items()]

    found = _Store()
    total = views * sum(len(level.tiles) for level in levels)
    hidden = None if _options.flag("progress", progress) else True  # None: unless on a terminal
    with tqdm(desc="scanning", total=total, unit="tile", leave=False, disable=hidden, delay=2) as bar:
        for level in levels:
            for batch in level.batches(VIEWS[views], fill, batch_size):
                for shown, detections in zip(batch, _detect(detector, batch), strict=True):
                    found.add(level.place(detections, shown, VIEWS[views][shown.view_number]))
                bar.update(len(batch))

    boxes, scores, labels, view_numbers = found.candidates()
    groups = None if agnostic else labels
    if merge == "nms":
        keep = nms(boxes, scores, iou_threshold, groups)
        return Detections(boxes[keep], scores[keep], labels[keep])
    boxes, scores, keep = fuse(boxes, scores, iou_threshold, groups, views=view_numbers, view_count=views)
    return Detections(boxes, scores, labels[keep])


@dataclass(frozen=True)
class _Level:
    """The image at one scale, and its tiles."""

    image: Sliceable
    scale: float
    tiles: list[Tile]
    tile_height: int
    tile_width: int

    @classmethod
    def plan(cls, image: Sliceable, scale: float, tile: int | None, overlap: float) -> "_Level":
        if not hasattr(image, "shape"):
            raise TypeError(f"image must be a tensor, an array or what slices like them, got {type(image).__name__}")
        shape = tuple(image.shape)
        if len(shape) != 3 or 0 in shape:
            raise ValueError(f"image must have shape (C, H, W), with no size of 0, got {shape}")
        channels, height, width = shape
        if width <= 4 < channels:
            raise ValueError(f"image must have shape (C, H, W), got {shape}; move its channels to the front")
        if tile and height * width > _MAX_TILES * max(tile * (1 - overlap), 1) ** 2:
            raise ValueError(f"tile={tile} would cut an image of {shape} into over {_MAX_TILES:,} tiles")
        sides = tile or height, tile or width
        return cls(image, _options.positive("a scale", scale), tile_grid(height, width, *sides, overlap), *sides)

    def batches(self, views: Sequence[View], fill: float, batch_size: int | None) -> Iterator[list[_Shown]]:
        """Every view of every tile, in batches of one shape."""
        size = batch_size or max(_BATCH_PIXELS // (self.tile_height * self.tile_width), 1)
        for _, alike in groupby(self._show(views, fill), lambda shown: shown.pixels.shape):
            while batch := list(islice(alike, size)):
                yield batch

    def _show(self, views: Sequence[View], fill: float) -> Iterator[_Shown]:
        for tile in self.tiles:
            window = self.image[:, tile.y.start : tile.y.stop, tile.x.start : tile.x.stop]
            # An array is copied: it may be read-only, run backwards, or be a buffer that its reader fills again.
            pixels = window if isinstance(window, Tensor) else torch.from_numpy(np.array(window, order="C"))
            below, beside = self.tile_height - pixels.shape[1], self.tile_width - pixels.shape[2]
            if below or beside:
                pixels = F.pad(pixels, (0, beside, 0, below), value=fill)
            for number, view in enumerate(views):
                yield _Shown(tile, number, view.show(pixels))

    def place(self, found: Detections, shown: _Shown, view: View) -> _Candidates:
        """Those boxes of one view that its tile owns, in the pixels of the image at scale 1."""
        boxes, scores, labels = found
        boxes = view.restore(boxes, self.tile_height, self.tile_width)
        if len(self.tiles) > 1:
            x, y = shown.tile
            start, low, high = boxes.new_tensor([[x.start, y.start], [x.low, y.low], [x.high, y.high]])
            centres = boxes[:, :2] + start
            (own,) = ((centres >= low) & (centres <= high)).all(dim=1).nonzero(as_tuple=True)
            boxes, scores, labels = torch.cat([centres, boxes[:, 2:]], dim=1)[own], scores[own], labels[own]
        if self.scale != 1:
            boxes = torch.cat([boxes[:, :4] / self.scale, boxes[:, 4:]], dim=1)
        return _Candidates(boxes, scores, labels, torch.full_like(labels, shown.view_number, dtype=torch.int64))


def _detect(detector: Detector, batch: Sequence[_Shown]) -> list[Detections]:
    """The detector's checked output for each tile. Half-precision boxes could not hold a place in a large image."""
    outputs = list(detector(torch.stack([shown.pixels for shown in batch]).contiguous()))
    if len(outputs) != len(batch) or not all(isinstance(each, Sequence) and len(each) == 3 for each in outputs):
        raise ValueError(
            f"detector must give a list with one (boxes, scores, labels) for each tile; for {len(batch)} tiles it "
            f"gave {len(outputs)} items, of types {sorted({type(each).__name__ for each in outputs})}"
        )
    found = []
    for boxes, scores, labels in outputs:
        _inputs.check_tensor("labels", labels)
        boxes, scores, _, _ = _inputs.detections(boxes, scores, 0, labels)
        found.append(Detections(boxes, scores, labels))
    return found


class _Store:
    """Collects candidates in buffers that double when they are full.

    A small tensor kept from each tile would pin the heap between the detector's large ones: gigabytes on a large scene.
    """

    def __init__(self) -> None:
        self._buffers: list[Tensor] = []
        self._count = 0

    def add(self, new: _Candidates) -> None:
        first, self._count = self._count, self._count + len(new.boxes)
        if not first:  # the types are those of the first tile that finds something
            self._buffers = [column.clone() for column in new]
            return
        if self._count > len(self._buffers[0]):
            self._buffers = [torch.cat([old, old.new_empty(self._count, *old.shape[1:])]) for old in self._buffers]
        for buffer, column in zip(self._buffers, new, strict=True):
            buffer[first : self._count] = column

    def candidates(self) -> _Candidates:
        return _Candidates(*(buffer[: self._count] for buffer in self._buffers))
