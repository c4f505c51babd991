"""Every combination of each function's options, against numbers that tests/textbook.py computes.

The options of NMS, fusion, the assigners and scan are tested against their rules, in their own files.
"""

import functools
import inspect
import itertools
import math
from operator import attrgetter

import numpy as np
import pytest
import torch
from cases import CUBOIDS, NAMES, Case
from torch.testing import assert_close

import rotloss

pytest.importorskip("shapely")
import textbook

DISTANCE = {"fun": ["log1p", "sqrt", "none"], "tau": [0.0, 1.5], "alpha": [1.0, 0.6], "sqrt": [True, False]}
JIOU = {"n": [None, 5, 36], "center_weight": [1.0, 0.0, 2.5]}
IOU = {"mode": ["linear", "square", "log"]}
VALUES = {
    "gwd_loss": DISTANCE | {"normalize": [True, False]},
    "kld_loss": DISTANCE,
    "kfiou_loss": {"fun": ["none", "ln", "exp"], "beta": [1 / 9, 0.0, 4.0]},
    "jiou_loss": JIOU | {"mode": ["log", "linear"]},
    "iou_loss": IOU,
    "cuboid.iou_loss": IOU,
    "smooth_l1_loss": {"beta": [1.0, 0.0, 4.0], "angle_period": [None, math.pi, 0.1]},
}
LOSSES = [*NAMES, *(name for name, _ in CUBOIDS)]


def combinations(values):
    """Beginning with no option at all, for the defaults."""
    return [{}, *(dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values()))]


@functools.cache
def boxes(name):
    """Pairs that overlap, but for the last."""
    pred, target = Case(name, {}).pairs(4, dtype=torch.float64)
    pred[0, -1] += math.pi
    pred[-1, 0] += 150
    return pred, target


def expected_rows(name, **options):
    function = getattr(textbook, name.rpartition(".")[2])
    return torch.tensor(
        [function(a.numpy(), b.numpy(), **options) for a, b in zip(*boxes(name), strict=True)], dtype=torch.float64
    )


def module_of(name):
    prefix, _, function = name.rpartition(".")
    home = getattr(rotloss, prefix, rotloss)
    return next(getattr(home, x) for x in home.__all__ if x.lower() == function.replace("_", ""))


@pytest.mark.parametrize("name", LOSSES)
def test_no_option_is_left_out(name):
    options = attrgetter(name)(rotloss).__kwdefaults__.keys() - {"reduction", "avg_factor"}
    assert options == VALUES.get(name, {}).keys()
    assert options == inspect.signature(module_of(name)).parameters.keys() - {"reduction", "loss_weight"}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_its_reference_and_its_module(name):
    for options in combinations(VALUES.get(name, {})):
        found = [
            attrgetter(name)(lib)(*boxes(name), **options, reduction="none") for lib in (rotloss, rotloss.reference)
        ]
        found.append(module_of(name)(**options, reduction="none")(*boxes(name)))
        assert_close(found, [expected_rows(name, **options)] * 3, atol=1e-6, rtol=1e-6, msg=str(options))


@pytest.mark.parametrize("name", LOSSES)
def test_the_options_that_all_losses_share(name, lib):
    weight = torch.tensor([0.5, 0, 2, 3], dtype=torch.float64)
    total, loss = expected_rows(name) @ weight, functools.partial(attrgetter(name)(lib), *boxes(name), weight)
    module = module_of(name)(reduction="sum", loss_weight=3)
    found = loss(), loss(reduction="sum"), loss(avg_factor=7), module(*boxes(name), weight)
    assert_close(found, (total / 4, total, total / 7, 3 * total), atol=1e-6, rtol=1e-6)
    assert_close(module(*boxes(name), weight, 7, "mean"), 3 * total / 7, atol=1e-6, rtol=1e-6)


def test_jiou(lib):
    for options in combinations(JIOU):
        assert_close(lib.jiou(*boxes("jiou"), **options), expected_rows("jiou", **options), atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("name", ["box_iou", "cuboid.box_iou"])
@pytest.mark.parametrize("options", [{}, {"mode": "iou"}, {"mode": "iof"}], ids=str)
def test_box_iou(lib, name, options):
    a, b = boxes(name)
    expected = torch.from_numpy(np.array([[textbook.box_iou(p, t, **options) for t in b.numpy()] for p in a.numpy()]))
    assert_close(attrgetter(name)(lib)(a, b, **options), expected)
    assert_close(attrgetter(name)(lib)(a, b, aligned=True, **options), expected.diagonal())
    if name == "box_iou":
        assert_close(lib.sparse.box_iou(a, b, **options), (expected.nonzero().T, expected[expected != 0]))


@pytest.mark.parametrize("options", [{}, {"n": 7}], ids=str)
def test_polar_radii(lib, options):
    box = boxes("polar_radii")[0][0]
    assert_close(lib.polar_radii(box, **options), torch.from_numpy(textbook.polar_radii(box.numpy(), **options)))


@pytest.mark.parametrize("name", ["nms", "cuboid.nms"])
@pytest.mark.parametrize("labels", [None, [0, 0, 1, 1, 0, 1, 0, 0]], ids=["one class", "labels"])
@pytest.mark.parametrize("threshold", [0.1, 0.6])
def test_nms(lib, name, labels, threshold):
    found, scores, keep = torch.cat(boxes(name)), torch.tensor([3.0, 1, 4, 1.5, 5, 9, 2, 6]), []
    for row in scores.argsort(descending=True).tolist():
        rivals = [other for other in keep if labels is None or labels[other] == labels[row]]
        if all(textbook.box_iou(found[other].numpy(), found[row].numpy()) <= threshold for other in rivals):
            keep.append(row)
    assert attrgetter(name)(lib)(found, scores, threshold, labels and torch.tensor(labels)).tolist() == keep
