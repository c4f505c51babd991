"""Training samples: augmented tiles with their targets, in an order that depends on the seed alone."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from bwpdet.config import Config
from bwpdet.imagery.raster import Raster
from bwpdet.imagery.read import visit_images
from bwpdet.imagery.stretch import Rendering, Stretch, report_stretches
from bwpdet.imagery.zoom import strips, zoomed
from bwpdet.model.coding import Targets, join_targets, make_targets
from bwpdet.train.augment import jitter_colour, random_view, warp_boxes, warp_image
from bwpdet.types import Array, Scene
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

import rotloss

Key = tuple[int, int, int]  # epoch, place in the epoch, tile
Sample = tuple[Tensor, Targets]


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
        self.config = config
        self.class_count = len(classes)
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
    """Join samples into a batch."""
    return torch.stack([image for image, _ in samples]), join_targets([targets for _, targets in samples])
