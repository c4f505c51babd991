"""CPU time, on one thread, of what surrounds BWP-Det's network: `python -m benchmarks.detector_timing RUN`."""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from bwpdet.cli import exit_on_error
from bwpdet.config import SCORE_THRESHOLD
from bwpdet.data.synthetic import write_labels
from bwpdet.evaluate.ap import precision_recall, summarize
from bwpdet.model.coding import decode_peaks
from bwpdet.model.loss import JointLoss
from bwpdet.predict.predictor import FUSED_CELL_SCORE, NMS_THRESHOLD, group_by_class
from bwpdet.predict.task1 import write_task1
from bwpdet.train.run import Run, resume_run
from bwpdet.train.samples import TileDataset, cache_scenes, collate
from bwpdet.types import Labels, Objects

import rotloss


def _milliseconds(job: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    """The median of three calls."""
    times = []
    for _ in range(3):
        started = clock()
        job()
        times.append(1000 * (clock() - started))
    return sorted(times)[1]


def time_step(run: Run) -> None:
    """Split a float32 training step of `run` into its parts."""
    state = run.checkpoint
    network, joint_loss = state.network(), JointLoss(state.config)
    optimizer = torch.optim.Adam(network.parameters(), 0, fused=True)
    with tempfile.TemporaryDirectory() as cache:
        cache_scenes(run.train[:64], state.config.zooms, state.rendering, Path(cache))
        tiles = TileDataset(run.train[:64], state.classes, state.config, Path(cache))
        batches = list(islice(tiles.batches(0), 8))
        data = _milliseconds(lambda: [collate([tiles[key] for key in keys]) for keys in batches]) / len(batches)
        batch = collate([tiles[key] for key in batches[0]])
    with torch.no_grad():
        logits, codes = network(batch[0])
    decoding = _milliseconds(lambda: decode_peaks(logits, codes, SCORE_THRESHOLD, FUSED_CELL_SCORE))
    outputs = logits.requires_grad_(), codes.requires_grad_()
    loss = _milliseconds(lambda: joint_loss(*outputs, batch[1], 1, 1).sum().backward())

    def update() -> None:
        optimizer.zero_grad()
        logits, codes = network.train()(batch[0])
        joint_loss(logits, codes, batch[1], 1, 1).sum().backward()
        optimizer.step()

    step = data + _milliseconds(update)
    print(f"step {step:.0f} ms: data and targets {data:.1f}, loss {loss:.1f}, together {(data + loss) / step:.1%}")
    print(f"decoding that batch {decoding:.1f} ms")


def _parked(count: int) -> tuple[Labels, Objects]:
    """`count` vehicles, parked 40 pixels apart and each detected twice."""
    place, side = torch.arange(count), math.isqrt(count)
    boxes = torch.tensor([0, 0, 30, 12, 0.5]).repeat(count, 1)
    boxes[:, :2] = 40 * torch.stack([place % side, place // side], dim=1)
    jitter = torch.randn(2 * count, 5) * torch.tensor([1, 1, 1, 1, 0.05])
    found = Objects(boxes.repeat(2, 1) + jitter, torch.rand(2 * count), torch.zeros(2 * count, dtype=torch.int64))
    corners = rotloss.box_convert(boxes.double(), "rotloss", "corners").numpy()
    return Labels(corners, ("vehicle",) * count, np.zeros(count, bool)), found


def time_scenes(images: int, count: int) -> None:
    """Merge and score `images` scenes of `count` vehicles, and run `bwpdet evaluate` on their files."""
    scenes = {str(index): _parked(count) for index in range(images)}
    labels, found = {name: pair[0] for name, pair in scenes.items()}, {name: pair[1] for name, pair in scenes.items()}
    merging = _milliseconds(lambda: [rotloss.fuse(*own[:2], NMS_THRESHOLD, own.classes) for own in found.values()])
    detections = group_by_class(found, ["vehicle"])
    scoring = _milliseconds(lambda: summarize(precision_recall(detections, labels)))
    with tempfile.TemporaryDirectory() as folder:
        write_task1(Path(folder, "found"), detections)
        for name, objects in labels.items():
            write_labels(Path(folder), name, objects)
        command = [sys.executable, "-m", "bwpdet", "evaluate", "--detections", f"{folder}/found", "--labels", folder]
        whole = _milliseconds(lambda: subprocess.run(command, check=True, capture_output=True), time.perf_counter)
    print(
        f"{2 * count * images} detections in {images} images: merging {merging:.1f} ms, scoring {scoring:.0f} ms, "
        f"bwpdet evaluate from start to end {whole:.0f} ms"
    )


@exit_on_error()
def main() -> None:
    """Print the timings."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a folder that `bwpdet train` wrote")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with resume_run(parser.parse_args().run) as run:
        time_step(run)
    for images, count in ((1, 1_000), (1, 10_000), (1, 100_000), (2_000, 50)):
        time_scenes(images, count)


if __name__ == "__main__":
    main()
