"""CPU time, on one thread, of what surrounds the network: `PYTHONPATH=examples python -m bwpdet.timing RUN`."""

import argparse
import math
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import torch

import rotloss
from bwpdet.coding import decode_peaks
from bwpdet.devices import Team
from bwpdet.errors import exit_on_error
from bwpdet.inference import NMS_THRESHOLD, SCORE_THRESHOLD, Objects
from bwpdet.labels import Labels
from bwpdet.metrics import precision_recall
from bwpdet.runs import Run, resume_run
from bwpdet.samples import TileDataset, cache_scenes, collate
from bwpdet.task1 import group_by_class
from bwpdet.training import Trainer


def _milliseconds(job: Callable[[], object]) -> float:
    """The median of three calls."""
    times = []
    for _ in range(3):
        started = time.process_time()
        job()
        times.append(1000 * (time.process_time() - started))
    return sorted(times)[1]


def time_step(run: Run) -> None:
    """Split a training step of `run` into its parts. The run's files are only read."""
    trainer = Trainer(run, Team(torch.device("cpu")))
    with tempfile.TemporaryDirectory() as cache:
        cache_scenes(run.train[:64], trainer.config.zooms, Path(cache))
        tiles = TileDataset(run.train[:64], trainer.state.classes, trainer.config, Path(cache))
        batches = list(islice(tiles.batches(0), 8))
        data = _milliseconds(lambda: [collate([tiles[key] for key in keys]) for keys in batches]) / len(batches)
        batch = collate([tiles[key] for key in batches[0]])
    with torch.no_grad():
        logits, codes = trainer.model(batch[0])
    decoding = _milliseconds(lambda: decode_peaks(logits, codes, SCORE_THRESHOLD))
    outputs = logits.requires_grad_(), codes.requires_grad_()
    loss = _milliseconds(lambda: trainer.loss(*outputs, batch[1], 1, 1).sum().backward())
    trainer.model.train()
    step = data + _milliseconds(lambda: trainer.train_step(batch, 0))
    print(f"step {step:.0f} ms: data and targets {data:.1f}, loss {loss:.1f}, together {(data + loss) / step:.1%}")
    print(f"decoding that batch {decoding:.1f} ms")


def time_scene(count: int) -> None:
    """Merge and score one scene of `count` vehicles, parked 40 pixels apart and each detected twice."""
    place, side = torch.arange(count), math.isqrt(count)
    boxes = torch.tensor([0, 0, 30, 12, 0.5]).repeat(count, 1)
    boxes[:, :2] = 40 * torch.stack([place % side, place // side], dim=1)
    jitter = torch.randn(2 * count, 5) * torch.tensor([1, 1, 1, 1, 0.05])
    found = Objects(boxes.repeat(2, 1) + jitter, torch.rand(2 * count), torch.zeros(2 * count, dtype=torch.int64))
    corners = rotloss.box_convert(boxes.double(), "rotloss", "corners").numpy()
    labels = {"scene": Labels(corners, ("vehicle",) * count, np.zeros(count, bool))}
    merging = _milliseconds(lambda: rotloss.nms(found.boxes, found.scores, NMS_THRESHOLD, found.classes))
    scoring = _milliseconds(lambda: precision_recall(group_by_class({"scene": found}, ["vehicle"]), labels))
    print(f"{2 * count} detections: merging {merging:.1f} ms, evaluation {scoring:.0f} ms")


@exit_on_error()
def main() -> None:
    """Print the timings."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a folder that train.py wrote")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    time_step(resume_run(parser.parse_args().run))
    for count in (500, 5_000, 50_000):
        time_scene(count)


if __name__ == "__main__":
    main()
