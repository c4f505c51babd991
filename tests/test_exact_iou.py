"""Exact IoU, and the losses on it, against rational arithmetic."""

import itertools
import json
import math
from pathlib import Path

import pytest
import torch
from cases import with_gradients
from torch.testing import assert_close

import rotloss
from benchmarks import families, oracle, scenes

HARD_PAIRS = json.loads((Path(__file__).parent / "data/hard_pairs.json").read_text())


def every_way(lib, a, b):
    """The IoU of one pair through the aligned and the pairwise kernel, in both orders."""
    both, swapped = torch.stack([a, b]), torch.stack([b, a])
    return lib.box_iou(both, swapped, aligned=True).tolist() + lib.box_iou(both, swapped).diagonal().tolist()


def members(family, count, aspect=20):
    draws = torch.rand(count, families.PARAMETERS, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return torch.tensor([families.pair(family, u, aspect) for u in draws.tolist()], dtype=torch.float64).unbind(1)


@pytest.mark.parametrize(("dtype", "key", "tolerance"), [("float32", "iou_float32", 2e-6), ("float64", "iou", 1e-12)])
def test_pairs_from_bug_reports(lib, backend, dtype, key, tolerance):
    for case in HARD_PAIRS:
        a, b = torch.tensor([case["a"], case["b"]], dtype=getattr(torch, dtype), device=backend)
        assert every_way(lib, a, b) == pytest.approx([case[key]] * 4, abs=tolerance), case["kind"]


@pytest.mark.parametrize("family", families.FAMILIES)
@pytest.mark.parametrize(("aspect", "tolerance"), [(20, 2e-5), (1000, 1e-3)])
def test_families_in_bulk(backend, family, aspect, tolerance):
    a, b = (x.to(backend, torch.float32) for x in members(family, 500, aspect))
    exact = rotloss.box_iou(a.double(), b.double(), aligned=True)
    for value, first, second in zip(exact[:20].tolist(), a.tolist(), b.tolist(), strict=False):
        assert abs(value - oracle.exact_iou(first, second)) <= 1e-11
    for lib in (rotloss, rotloss.reference):
        for value in (lib.box_iou(a, b, aligned=True), lib.box_iou(a[:, None], b[:, None]).flatten()):
            assert_close(value.double(), exact, atol=tolerance, rtol=0)
            assert 0 <= value.min() <= value.max() <= 1


def test_a_box_scores_exactly_one_against_itself(backend):
    boxes = members("overlapping", 300, 1000)[0].to(backend, torch.float32)
    assert (rotloss.box_iou(boxes, boxes, aligned=True) == 1).all()
    assert (rotloss.box_iou(boxes, boxes).diagonal() == 1).all()


def test_iof_of_a_speck_inside_a_field(lib, device):
    speck, field = torch.tensor([[[3e4, -2e4, 1e-5, 2e-5, 0.3]], [[0, 0, 1e5, 1e5, 1]]], device=device)
    assert lib.box_iou(speck, field, mode="iof").item() == pytest.approx(1, abs=1e-6)
    assert lib.box_iou(speck, field, mode="iof", aligned=True).item() == pytest.approx(1, abs=1e-6)
    assert lib.box_iou(field, speck, mode="iof").item() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("family", families.FAMILIES)
def test_giou_and_diou_against_polygons(lib, device, family):
    a, b = (x.to(device, torch.float32) for x in members(family, 40))
    a[::4, :2] += 3 * a[::4, 2:3]
    giou, diou = [], []
    for first, second in zip(a.tolist(), b.tolist(), strict=True):
        iou, areas = oracle.exact_iou(first, second), abs(first[2] * first[3]) + abs(second[2] * second[3])
        corners = oracle.corners(first, second) + oracle.corners(second, second)
        giou.append(2 - iou - areas / (1 + iou) / oracle.hull_area(corners))
        diameter = max(math.dist(*two) for two in itertools.combinations(corners, 2))
        diou.append(1 - iou + (math.dist(first[:2], second[:2]) / diameter) ** 2)
    assert_close(lib.giou_loss(a, b, reduction="none"), a.new_tensor(giou), atol=2e-5, rtol=0)
    assert_close(lib.diou_loss(a, b, reduction="none"), a.new_tensor(diou), atol=2e-5, rtol=0)


@pytest.mark.parametrize("name", ["iou_loss", "giou_loss", "diou_loss"])
def test_coincident_edges_get_the_symmetric_subgradient(lib, device, name):
    pred, target = torch.tensor([[1.0, 0, 4, 2, 0], [0, 0, 4, 2, 0]], dtype=torch.float64, device=device)
    _, grad, _ = with_gradients(getattr(lib, name), pred, target)
    step = 1e-7 * torch.eye(5, dtype=torch.float64, device=device)
    above, below = (getattr(lib, name)(pred + d, target, reduction="none") for d in (step, -step))
    assert_close(grad, (above - below) / 2e-7, atol=1e-6, rtol=0)


def descend(loss, start, target):
    pred = start.clone().requires_grad_()
    optimizer = torch.optim.Adam([pred], 0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 300)
    for _ in range(300):
        optimizer.zero_grad()
        loss(pred, target).backward()
        optimizer.step()
        schedule.step()
    return rotloss.box_iou(pred, target, aligned=True).item()


@pytest.mark.parametrize("name", ["iou_loss", "giou_loss", "diou_loss"])
def test_a_square_is_turned_to_its_angle(device, name):
    assert descend(getattr(rotloss, name), *torch.tensor([[0, 0, 4, 4, 0.6], [0, 0, 4, 4, 0]], device=device)) > 0.99


@pytest.mark.parametrize("name", ["giou_loss", "diou_loss", "jiou_loss"])
def test_disjoint_boxes_are_pulled_together(device, name):
    assert descend(getattr(rotloss, name), *torch.tensor([[5, 4, 3, 1, 0.5], [0, 0, 4, 2, 0]], device=device)) > 0.98


def test_the_log_mode_is_finite_on_disjoint_boxes(lib, device):
    boxes = torch.tensor([[9, 9, 3, 1, 0.5], [0, 0, 4, 2, 0]], device=device)
    value, grad, _ = with_gradients(lib.iou_loss, *boxes, mode="log")
    assert value.item() == pytest.approx(-math.log(1e-6))
    assert (grad == 0).all()


@pytest.mark.parametrize("cuboids", [False, True])
def test_boxes_on_a_grid_get_the_nearest_float(lib, device, cuboids):
    """So a tie with a threshold goes one way in the kernels, in their twins and in an exported model."""
    sides = torch.tensor([1.0, 2, 3, 6, 7])
    boxes = torch.cartesian_prod(torch.tensor([0, 0.5, 2]), torch.tensor([0.0, 1]), sides, sides)
    if cuboids:
        boxes = torch.column_stack([boxes[:, :2], boxes[:, 1].flip(0), boxes[:, 2:], boxes[:, 2].flip(0)])
    centres, sizes = boxes.chunk(2, 1)
    low, high = centres - sizes / 2, centres + sizes / 2
    shared = (high[:, None].minimum(high) - low[:, None].maximum(low)).clamp_min(0).prod(-1)
    expected = shared / (sizes.prod(-1)[:, None] + sizes.prod(-1) - shared)
    boxes = torch.nn.functional.pad(boxes, (0, 1)).to(device)
    assert torch.equal((lib.cuboid if cuboids else lib).box_iou(boxes, boxes).cpu(), expected)


def test_boxes_that_are_apart_score_exactly_zero(lib):
    a, b = (scenes.scattered(120, 150, seed) for seed in (0, 1))
    apart = rotloss.box_iou(*(x.double() * torch.tensor([1, 1, 1.001, 1.001, 1]) for x in (a, b))) == 0
    assert apart.sum() > 5000 and (lib.box_iou(a, b)[apart] == 0).all()


def test_the_twins_gradient_in_forward_mode_and_functionalized():
    a, b = (x.double() for x in scenes.pairs(2))

    def total(boxes):
        return rotloss.reference.box_iou(boxes, b).sum()

    expected = torch.func.grad(total)(a)
    assert_close(torch.func.functionalize(total)(a), total(a))
    assert_close(torch.func.jvp(total, (a,), (a,))[1], (expected * a).sum())
