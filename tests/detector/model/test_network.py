import math

import numpy as np
import pytest
import torch
from bwpdet.config import BOX_LOSSES, Config
from bwpdet.model.coding import decode_peaks, make_targets
from bwpdet.model.loss import JointLoss, focal_loss
from bwpdet.model.network import Network, WeightedMultiScaleConv
from bwpdet.train.samples import collate
from torch.utils.flop_counter import FlopCounterMode

import rotloss

BOXES = np.array([[21.5, 30.25, 40, 8, 0.4], [50.1, 9.9, 12, 6, -1.5], [1, 63, 10, 5, 0]])


def perfect_output(targets, angle="vector"):
    x, y, w, h, turn = targets.boxes.T
    direction = {"vector": [(2 * turn).cos(), (2 * turn).sin()], "direct": [turn], "none": []}[angle]
    codes = torch.zeros(*targets.heat.shape[:3], 4 + len(direction))
    codes.flatten(0, 2)[targets.cells] = torch.stack([x, y, (w / 2).log(), (h / 2).log(), *direction], dim=1)
    return targets.heat.logit(1e-6), codes


@pytest.mark.parametrize(
    ("backbone", "neck", "parameters", "gmac"),
    [
        ("resnext50", "centernet", 34.22, 53.08),
        ("resnext50", "idb", 18.52, 66.44),
        ("resnet18", "idb-wmconv", 3.85, 13.25),
        ("resnext50", "idb-wmconv", 19.19, 70.09),
    ],
)
def test_size_agrees_with_table_4(backbone, neck, parameters, gmac):
    model = Network(Config(backbone=backbone, neck=neck, angle="vector"), 2).eval()
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        logits, codes = model(torch.zeros(1, 64, 64, 3, dtype=torch.uint8))
    assert (logits.shape, codes.shape) == ((1, 16, 16, 2), (1, 16, 16, 6))
    assert sum(p.numel() for p in model.parameters()) / 1e6 == pytest.approx(parameters, rel=0.15)
    assert counter.get_total_flops() / 2e9 * (608 / 64) ** 2 == pytest.approx(gmac, rel=0.15)


def test_wmconv_adds_exactly_its_layers():
    plain, weighted = (
        Network(Config(backbone="resnet18", neck=neck, angle="vector"), 2) for neck in ("idb", "idb-wmconv")
    )
    pyramid = sum(16 * (64 // groups) * side**2 for side, groups in ((3, 1), (5, 4), (7, 8), (9, 16)))
    reduce, attention, outputs, norms = 128 * 64, (64 + 1) * 16 + (16 + 1) * 64, 2 * 64 * 64, 4 * 2 * 64
    counts = [sum(parameter.numel() for parameter in model.parameters()) for model in (plain, weighted)]
    assert counts[1] - counts[0] == reduce + pyramid + attention + outputs + norms


def test_wmconv_is_equations_1_to_4():
    torch.manual_seed(0)
    module = WeightedMultiScaleConv(8, 64).double().eval().requires_grad_(False)
    state = {name: tensor.normal_(0, 0.3) for name, tensor in module.named_parameters()}
    state["weigh.weight"] *= 0.3  # or the softmax would choose one channel
    features = torch.randn(2, 8, 11, 9, dtype=torch.float64)

    def block(name, inputs, groups=1):
        weight = state[f"{name}.0.weight"]
        convolved = torch.conv2d(inputs, weight, padding="same", groups=groups) / math.sqrt(1 + 1e-5)
        return (convolved * state[f"{name}.1.weight"][:, None, None] + state[f"{name}.1.bias"][:, None, None]).relu()

    reduced = block("reduce", features)
    scales = [block(f"scales.{index}", reduced, groups) for index, groups in enumerate((1, 4, 8, 16))]
    pooled = torch.cat(scales, dim=1).mean(dim=(2, 3))
    described = (pooled @ state["describe.0.weight"].T + state["describe.0.bias"]).relu()
    weighted = []
    for scale, weight, bias in zip(scales, state["weigh.weight"].chunk(4), state["weigh.bias"].chunk(4), strict=True):
        exponentials = (described @ weight.T + bias).exp()
        weighted.append(scale * (exponentials / exponentials.sum(dim=1, keepdim=True))[:, :, None, None])
    expected = [block(f"outputs.{branch}", torch.cat(weighted, dim=1)) for branch in range(2)]
    assert all(output.std(dim=(2, 3)).max() > 0.01 for output in expected)
    torch.testing.assert_close(module(features), expected)


def test_frozen_stem_stays_fixed():
    model = Network(Config(backbone="resnet18", angle="vector", freeze_stem=True), 1).train()
    sum(output.sum() for output in model(torch.ones(2, 64, 64, 3, dtype=torch.uint8))).backward()
    assert model.backbone.bn1.num_batches_tracked == 0
    for name, parameter in model.named_parameters():
        assert (parameter.grad is None) == name.startswith(("backbone.conv1", "backbone.bn1", "backbone.layer1"))


@pytest.mark.parametrize("angle", ["vector", "direct", "none"])
def test_targets_decode_to_their_boxes_at_no_loss(angle):
    boxes = BOXES * [1, 1, 1, 1, angle != "none"]
    parts = [make_targets(part, np.arange(len(part)), 3, 64) for part in (boxes[:0], boxes)]
    _, targets = collate([(torch.empty(0), part) for part in parts])
    logits, codes = perfect_output(targets, angle)
    images, found, _, classes = decode_peaks(logits, codes, 0.5)
    assert images.tolist() == [1, 1, 1]
    np.testing.assert_allclose(found[classes.argsort()], boxes, atol=1e-4)
    terms = JointLoss(Config(angle=angle))(torch.where(targets.heat == 1, 20.0, -20.0), codes, targets, 3, 22)
    assert terms.abs().max() < 1e-4


def test_objects_centred_outside_are_background():
    targets = make_targets(np.array([[-0.5, 9, 20, 8, 0], [9, 64, 20, 8, 0]]), np.zeros(2, int), 1, 64)
    assert not targets.heat.any()
    assert len(targets.cells) == 0


def test_neighbours_keep_their_own_centre_cells():
    boxes = np.array([[11.9, 11.9, 20, 4, 0], [12.1, 10, 8, 4, 1]])
    _, found, _, _ = decode_peaks(*perfect_output(make_targets(boxes, np.zeros(2, int), 1, 64)), 0.5)
    np.testing.assert_allclose(found, boxes, atol=1e-4)


def test_focal_loss_is_equation_13():
    logits, heat = torch.linspace(-4, 4, 6).double(), torch.tensor([1, 0.5, 0, 0.9, 1, 0]).double()
    p = logits.sigmoid()
    expected = -torch.where(heat == 1, (1 - p) ** 2 * p.log(), (1 - heat) ** 4 * p**2 * (1 - p).log()).sum()
    torch.testing.assert_close(focal_loss(logits, heat), expected)
    assert focal_loss(logits * 1000, heat).isfinite()


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("name", BOX_LOSSES)
def test_every_box_loss_gives_gradients(name, count):
    targets = make_targets(BOXES[:count], np.zeros(count, int), 1, 64)
    codes = torch.rand(1, 16, 16, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)
    terms = JointLoss(Config(angle="vector", box_loss=name))(torch.zeros(1, 16, 16, 1), codes, targets, 1, 1)
    terms.sum().backward()
    assert codes.grad.isfinite().all()
    assert codes.grad.any() == bool(count)
    assert (terms[1] > 0) == (count > 0 and name != "smooth_l1")


def test_every_rotloss_loss_can_be_chosen():
    assert {f"{name}_loss" for name in BOX_LOSSES} == {name for name in rotloss.__all__ if name.endswith("_loss")}


@pytest.mark.parametrize(
    ("target", "pred"),
    [([40, 8, 1.57], [40, 8, -1.57]), ([21, 20, 0.3], [20, 21, 0.3 - math.pi / 2])],
    ids=["angle boundary", "square"],
)
def test_the_same_rectangle_written_another_way_costs_nothing(target, pred):
    targets, other = (make_targets(np.array([[30, 30, *box]]), np.zeros(1, int), 1, 64) for box in (target, pred))
    assert JointLoss(Config(angle="vector"))(*perfect_output(other), targets, 1, 9)[1:].sum() < 0.05
