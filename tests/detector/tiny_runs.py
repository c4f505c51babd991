"""Small networks and runs that several test files use."""

import json
import math
import os
import zlib
from dataclasses import replace
from pathlib import Path

import bwpdet
import numpy as np
import torch
from bwpdet.cli import main
from bwpdet.model.coding import make_targets
from bwpdet.model.loss import JointLoss

SMALL = ["--backbone=resnet18", "--no-pretrained", "--size=64", "--scales=1", "--batch-size=4", "--epochs=2"]
_PATH = os.pathsep.join([str(Path(bwpdet.__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": _PATH}  # for subprocesses
_GAINS = {"box_head.output.weight": 0.05, **{f"neck.attention.outputs.{index}.0.weight": 60 for index in range(2)}}


def train(options):
    main(["train", *map(str, options)])


def predict(options):
    main(["predict", *map(str, options)])


def evaluate(options):
    main(["evaluate", *map(str, options)])


def export(options):
    main(["export", *map(str, options)])


def notices_the_centre(config):
    """Whether the box term rises when a right box is moved."""
    targets = make_targets(np.array([[30.0, 30, 16, 8, 0]]), np.zeros(1, int), 1, 64)
    codes = torch.tensor([3, 3, math.log(2), 0, 1, 0]).expand(1, 16, 16, 6)
    return JointLoss(replace(config, angle="vector"))(torch.zeros(1, 16, 16, 1), codes, targets, 1, 9)[1] > 0.1


def noise(name, shape):
    """Uniform in [-1, 1). NumPy never changes the stream of `RandomState`."""
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)


def picture(name, side=64):
    return (128 + 127 * noise(name, (side // 8, side // 8, 3))).astype(np.uint8).repeat(8, 0).repeat(8, 1)


def stored(version, **config):
    """A real checkpoint of that format, but with weights that keep a signal alive. Never regenerate its file."""
    contents = json.loads((Path(__file__).parent / f"train/checkpoint_format_{version}.json").read_text())
    if optimizer := contents["optimizer"]:
        optimizer["state"] = {
            int(index): {
                key: torch.tensor(value) if key == "step" else torch.full(value, 1e-3) for key, value in own.items()
            }
            for index, own in optimizer["state"].items()
        }
    for name, shape in contents["model"].items():
        values = noise(name, shape)
        if len(shape) > 1:
            values = values * math.sqrt(_GAINS.get(name, 4) / math.prod(shape[1:]))
        else:
            values = values / 5 + name.endswith(("weight", "running_var"))
        contents["model"][name] = torch.tensor({"mean": 120, "std": 60}.get(name, 0) + values, dtype=torch.float32)
    contents["config"] |= config
    return contents
