"""Time all that ``rotloss.scan`` does around YOLO26n: cutting, turning and batching tiles, placing and fusing boxes.

    python -m benchmarks.scan_speed

The network runs on every tile, and its output is replaced by generated candidates, ten to an object.
"""

import time
from dataclasses import dataclass

import benchmarks.offline  # noqa: F401

import numpy as np
import torch
import ultralytics
from torch import Tensor

import rotloss
from benchmarks.scenes import detections

_OBJECT_SIDE = 64  # there is an object in every square of this side: 256 in a tile of 1,024


@dataclass
class Stopwatch:
    """A detector that adds up its own time, and the network's."""

    network: torch.nn.Module
    found: tuple[Tensor, Tensor, Tensor]
    seconds: float = 0
    network_seconds: float = 0

    def __call__(self, tiles: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        called = time.process_time()
        pixels = tiles / 255
        started = time.process_time()
        self.network(pixels)
        self.network_seconds += time.process_time() - started
        self.seconds += time.process_time() - called
        return [self.found] * len(tiles)


def candidates(tile: int) -> tuple[Tensor, Tensor, Tensor]:
    boxes, scores = detections(10 * (tile // _OBJECT_SIDE) ** 2)
    boxes[:, :4] *= tile / boxes[:, :2].max()
    return boxes, scores, torch.zeros(len(boxes), dtype=torch.long)


def main() -> None:
    torch.set_num_threads(1)
    network = (
        ultralytics.YOLO("yolo26n-obb.yaml").model.eval().fuse(verbose=False).to(memory_format=torch.channels_last)
    )
    print("| Scene's side | `tile` | `views` | Network, ms | `scan`, ms | Share |\n|---|---|---|---|---|---|")
    for side, tile, views in ((1024, None, 1), (1024, None, 4), (2560, 1024, 1), (1792, 1024, 4), (2560, 320, 1)):
        # As OpenCV reads it, so that moving the channels to the front is counted.
        image = np.random.default_rng(0).integers(0, 255, (side, side, 3), np.uint8).transpose(2, 0, 1)
        rounds = []
        for _ in range(3):
            detector = Stopwatch(network, candidates(tile or side))
            started = time.process_time()
            rotloss.scan(detector, image, tile=tile, views=views, progress=False)
            rounds.append((detector.network_seconds, time.process_time() - started - detector.seconds))
        inside, around = 1000 * np.median(rounds, axis=0)
        print(f"| {side:,} | {tile} | {views} | {inside:,.0f} | {around:.1f} | {around / inside:.1%} |")


if __name__ == "__main__":
    main()
