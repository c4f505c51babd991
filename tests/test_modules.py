"""The modules are their functions."""

import inspect
import pickle

import pytest
import torch
from cases import NAMES, VARIANTS, pairs
from torch.testing import assert_close

import rotloss

MODULES = {name.lower(): getattr(rotloss, name) for name in rotloss.__all__ if name.endswith("Loss")}


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_mmdetections_calling_convention(device, name, options):
    module = MODULES[name.replace("_", "")](**options, reduction="sum", loss_weight=2.5)
    module = pickle.loads(pickle.dumps(module))
    pred, target = pairs(7, device)
    weight = torch.arange(7, device=device)
    rows = 2.5 * getattr(rotloss, name)(pred, target, weight, **options, reduction="none")
    assert_close(module(pred, target, weight), rows.sum())
    assert_close(module(pred, target, weight, 4, "mean"), rows.sum() / 4)
    assert_close(module(pred, target, weight=weight, avg_factor=4, reduction_override="none"), rows)


@pytest.mark.parametrize("name", NAMES)
def test_the_same_defaults(name):
    function = getattr(rotloss, name).__kwdefaults__
    module = {k: p.default for k, p in inspect.signature(MODULES[name.replace("_", "")]).parameters.items()}
    assert {**module, "avg_factor": None} == {**function, "loss_weight": 1.0}


def test_options_are_checked_at_once_and_can_change():
    with pytest.raises(ValueError, match="tau must"):
        rotloss.GWDLoss(tau=0.5)
    module, (pred, target) = rotloss.JIoULoss(), pairs(3)
    module.n = 12
    assert module(pred, target) == rotloss.jiou_loss(pred, target, n=12)
    assert repr(module) == "JIoULoss(n=12, center_weight=1.0, mode='log', reduction='mean', loss_weight=1.0)"
