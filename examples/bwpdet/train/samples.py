"""Training samples: augmented tiles with their targets, in an order that depends on the seed alone."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np
import torch
from bwpdet.config import Config
from bwpdet.imagery.raster import Raster
from bwpdet.imagery.read import strips, visit_images, zoomed
from bwpdet.imagery.stretch import Rendering, Stretch, report_stretches
from bwpdet.model.coding import Targets, make_targets
from bwpdet.types import PADDING, Array, Image, Scene
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

import rotloss

Key = tuple[int, int, int]  # epoch, place in the epoch, tile
Sample = tuple[Tensor, Targets]

_MAX_ZOOM = 1.25
_MAX_SHIFT = 0.15  # of a tile's side
_LUMA = np.array([0.299, 0.587, 0.114])


class _Tile(NamedTuple):
    pixels: Path
    centre: Array
    boxes: Array  # all those of the zoomed scene
    classes: NDArray[np.int64]


def tile_starts(extent: int, size: int, overlap: float) -> list[int]:
    """Where the training tiles begin along one axis. The last ends at the scene's edge, as in DOTA's toolkit."""
    return [*range(0, extent - size, max(round(size * (1 - overlap)), 1)), max(extent - size, 0)]


def cache_scenes(scenes: Sequence[Scene], zooms: Sequence[float], rendering: Rendering, folder: Path) -> None:
    """Decode and scale each scene once. All workers then map the same files and read only what a tile covers."""

    def store(number: int) -> Stretch | None:
        source = Raster(scenes[number].image, rendering)
        for scale, zoom in enumerate(zooms):
            image, target = zoomed(source, zoom), folder / f"{number}-{scale}.npy"
            header = {"descr": "|u1", "fortran_order": False, "shape": image.shape}
            with target.open("wb") as file:
                np.lib.format.write_array_header_1_0(file, header)
                file.writelines(strip.tobytes() for strip in strips(image, zoom))
        return source.stretch

    folder.mkdir(exist_ok=True)
    stretches = visit_images("decoding", range(len(scenes)), store)
    report_stretches({scene.name: stretch for scene, stretch in zip(scenes, stretches, strict=True)})


class TileDataset(Dataset[Sample]):
    """Every tile of every scene at every scale, read from the folder that `cache_scenes` filled."""

    def __init__(self, scenes: Sequence[Scene], classes: Sequence[str], config: Config, cache: Path) -> None:
        self.config, self.class_count = config, len(classes)
        self.tiles: list[_Tile] = []
        numbers = {name: number for number, name in enumerate(classes)}
        for index, scene in enumerate(scenes):
            usable = ~scene.labels.zero_area
            boxes = rotloss.box_convert(torch.from_numpy(scene.labels.corners[usable]), "corners", "rotloss")
            boxes = rotloss.normalize_boxes(boxes, "le90")
            labels = np.array([numbers[name] for name in scene.labels.names], np.int64)[usable]
            for scale, zoom in enumerate(config.zooms):
                path = cache / f"{index}-{scale}.npy"
                height, width = np.load(path, mmap_mode="r").shape[:2]
                scaled = boxes.numpy() * [zoom, zoom, zoom, zoom, 1]
                middle = np.minimum([width, height], config.size) / 2
                for y, x in product(*(tile_starts(side, config.size, config.overlap) for side in (height, width))):
                    self.tiles.append(_Tile(path, middle + np.array([x, y]), scaled, labels))

    def __len__(self) -> int:
        return len(self.tiles)

    def __getitem__(self, key: Key) -> Sample:
        tile, size, horizontal = self.tiles[key[2]], self.config.size, self.config.angle == "none"
        rng = np.random.default_rng([self.config.seed, *key])
        view = random_view(rng, tile.centre, size, horizontal=horizontal)
        image = jitter_colour(rng, warp_image(np.load(tile.pixels, mmap_mode="r"), view, size))
        boxes = warp_boxes(tile.boxes, view, horizontal=horizontal)
        return torch.from_numpy(image), make_targets(boxes, tile.classes, self.class_count, size)

    def batches(self, epoch: int, rank: int = 0, world_size: int = 1) -> Iterator[list[Key]]:
        """One process's share of each batch of an epoch. The last is filled up with tiles from the epoch's start."""
        order = np.random.default_rng([self.config.seed, epoch]).permutation(len(self)).tolist()
        size = self.config.batch_size
        for start in range(0, len(self), size):
            yield [(epoch, place, order[place % len(self)]) for place in range(start + rank, start + size, world_size)]


def collate(samples: list[Sample]) -> Sample:
    images, targets = zip(*samples, strict=True)
    heat, cells, boxes = zip(*targets, strict=True)
    cells = tuple(own + index * heat[0][..., 0].numel() for index, own in enumerate(cells))
    return torch.stack(images), Targets(torch.cat(heat), torch.cat(cells), torch.cat(boxes))


def random_view(rng: np.random.Generator, centre: Array, size: int, *, horizontal: bool) -> Array:
    """A 2 x 3 matrix that flips, turns, scales and shifts the area around `centre` into a `size` x `size` image."""
    # There is no shear, so rectangles stay rectangles. Horizontal boxes stay tight only after quarter turns.
    turn = rng.integers(4) * math.pi / 2 if horizontal else rng.uniform(0, 2 * math.pi)
    cos, sin = math.cos(turn), math.sin(turn)
    linear = _MAX_ZOOM ** rng.uniform(-1, 1) * np.array([[cos, -sin], [sin, cos]]) * [1 - 2 * rng.integers(2), 1]
    return np.column_stack([linear, size * (0.5 + rng.uniform(-_MAX_SHIFT, _MAX_SHIFT, 2)) - linear @ centre])


def warp_image(image: Image, view: Array, size: int) -> Image:
    matrix = view.copy()
    # OpenCV counts from the first pixel's centre, and boxes from its corner.
    matrix[:, 2] += view[:, :2].sum(axis=1) / 2 - 0.5
    # Only the part in view is passed on, since OpenCV refuses sources of 32,767 pixels or more a side.
    seen = cv2.invertAffineTransform(matrix) @ [[0, 0, size, size], [0, size, 0, size], [1, 1, 1, 1]]
    last = np.array(image.shape[1::-1]) - 1
    left, top = np.clip(seen.min(axis=1) - 2, 0, last).astype(int)
    right, bottom = np.clip(seen.max(axis=1) + 2, 0, last).astype(int) + 1
    matrix[:, 2] += view[:, :2] @ [left, top]
    return cast(Image, cv2.warpAffine(image[top:bottom, left:right], matrix, (size, size), borderValue=PADDING))


def warp_boxes(boxes: Array, view: Array, *, horizontal: bool) -> Array:
    """Apply `view` to `(N, 5)` boxes. Angles come out in [-pi/2, pi/2), or as 0 for horizontal boxes."""
    linear = view[:, :2]
    dx, dy = linear @ [np.cos(boxes[:, 4]), np.sin(boxes[:, 4])]
    sides = boxes[:, 2:4] * math.hypot(*linear[0])
    angles = (np.arctan2(dy, dx) + math.pi / 2) % math.pi - math.pi / 2
    if horizontal:
        cos, sin = np.abs(np.cos(angles))[:, None], np.abs(np.sin(angles))[:, None]
        sides, angles = cos * sides + sin * sides[:, ::-1], np.zeros_like(angles)
    return np.column_stack([boxes[:, :2] @ linear.T + view[:, 2], sides, angles])


def jitter_colour(rng: np.random.Generator, image: Image) -> Image:
    """Change saturation, white balance, contrast and brightness, in one pass over the pixels."""
    saturation, contrast = rng.uniform(0.6, 1.4), rng.uniform(0.75, 1.25)
    mix = contrast * rng.uniform(0.93, 1.07, (3, 1)) * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
    offset = np.full(3, 114 * (1 - contrast) + rng.uniform(-25, 25))
    return cast(Image, cv2.transform(image, np.column_stack([mix, offset])))
