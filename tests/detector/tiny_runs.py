"""Small networks and runs that several test files use."""

import json
import math
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from bwpdet.coding import make_targets
from bwpdet.loss import JointLoss

SMALL = ["--backbone=resnet18", "--no-pretrained", "--size=64", "--scales=1", "--batch-size=4", "--epochs=2"]
_GAINS = {"box_head.output.weight": 0.05, **{f"neck.attention.outputs.{index}.0.weight": 60 for index in range(2)}}


def notices_the_centre(config):
    """Whether the box term rises when a right box is moved."""
    targets = make_targets(np.array([[30.0, 30, 16, 8, 0]]), np.zeros(1, int), 1, 64)
    codes = torch.tensor([3, 3, math.log(2), 0, 1, 0]).expand(1, 16, 16, 6)
    return JointLoss(replace(config, angle="vector"))(torch.zeros(1, 16, 16, 1), codes, targets, 1, 9)[1] > 0.1


def noise(name, shape):
    """Uniform in [-1, 1). NumPy never changes the stream of `RandomState`."""
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)


def format_1(**config):
    """The layout of a real format 1 checkpoint, with weights that keep a signal alive. Never regenerate its file."""
    contents = json.loads(Path(__file__).with_name("checkpoint_format_1.json").read_text())
    for name, shape in contents["model"].items():
        values = noise(name, shape)
        if len(shape) > 1:
            values = values * math.sqrt(_GAINS.get(name, 4) / math.prod(shape[1:]))
        else:
            values = values / 5 + name.endswith(("weight", "running_var"))
        contents["model"][name] = torch.tensor({"mean": 120, "std": 60}.get(name, 0) + values, dtype=torch.float32)
    contents["config"] |= config
    return contents
