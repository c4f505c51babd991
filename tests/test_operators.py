"""The operators as a traced graph calls them: with tensors that the public functions never saw."""

import math

import pytest
import torch
from cases import pairs, with_gradients
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import rotloss
from rotloss import _formulas
from rotloss._ops import sparse
from rotloss._ops.gradient import checked_pair_shape

BOXES, ROW = torch.ones(4, 5), torch.ones(4)
CUBOIDS, INTEGERS = torch.ones(4, 7), torch.zeros(4, dtype=torch.int64)
IOU = {"name": "overlap", "options": [0.0]}
PAIRS = {"name": "giou", "options": [], "pred": BOXES, "target": BOXES, "weight": None}
DETECTIONS = IOU | {"boxes": BOXES, "scores": ROW, "threshold": 0.5, "labels": INTEGERS}
GOOD = {
    "loss": PAIRS | {"scale": None, "kept": 0},
    "gradient": PAIRS | {"upstream": ROW, "scale": 1.0, "by_pred": True, "by_target": False},
    "polar": {"boxes": BOXES, "n": 3},
    "polar_gradient": {"boxes": BOXES, "n": 3, "upstream": torch.ones(4, 3)},
    "nms": DETECTIONS,
    "fuse": DETECTIONS | {"views": INTEGERS, "view_count": 2},
    "nonzero_pairs": IOU | {"a": BOXES, "b": BOXES, "only_best": False},
}

BAD_PAIRS = [
    {"target": BOXES.double()},
    {"pred": BOXES.double()},
    {"pred": BOXES.long()},
    {"target": BOXES[None]},
    {"pred": ROW[0], "target": ROW[0]},
    {"pred": CUBOIDS},
    {"target": CUBOIDS},
    {"target": BOXES[:2]},
    {"weight": ROW[:2]},
    {"weight": CUBOIDS},
    {"weight": ROW.double()},
]
BAD_POLAR = [{"boxes": CUBOIDS}, {"boxes": BOXES.half()}, {"n": 0}, {"n": 2**24 + 1}]
BAD_DETECTIONS = [
    {"name": "giou", "options": []},
    {"boxes": CUBOIDS},
    {"boxes": BOXES.half()},
    {"scores": ROW[:2]},
    {"labels": INTEGERS[:2]},
    {"labels": INTEGERS.int()},
]
BAD = {
    "loss": [*BAD_PAIRS, {"pred": BOXES[:1], "kept": 1}, {"target": BOXES[:1], "kept": 2}],
    "gradient": [*BAD_PAIRS, {"upstream": ROW[:2]}, {"upstream": ROW.double()}],
    "polar": BAD_POLAR,
    "polar_gradient": [*BAD_POLAR, {"upstream": BOXES}, {"upstream": torch.ones(4, 3).double()}],
    "nms": BAD_DETECTIONS,
    "fuse": [
        *BAD_DETECTIONS,
        {"name": "cuboid_overlap", "boxes": CUBOIDS},
        {"views": INTEGERS[:2]},
        {"views": ROW},
        {"view_count": 0},
        {"view_count": 257},
    ],
    "nonzero_pairs": [
        {"a": BOXES[0], "b": BOXES[0]},
        {"b": BOXES[0]},
        {"a": BOXES.expand(2, 4, 5), "b": BOXES[None]},
        {"a": CUBOIDS},
        {"b": CUBOIDS},
        {"b": BOXES.double()},
        {"a": BOXES.half(), "b": BOXES.half()},
    ],
}


@pytest.mark.parametrize("name", GOOD)
def test_operands_that_do_not_match_are_refused(name):
    operator = getattr(torch.ops.rotloss, name)
    operator(**GOOD[name])
    for change in BAD[name]:
        with pytest.raises(ValueError, match="do not match"):
            operator(**GOOD[name] | change)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *((name, {}) for name in GOOD),
        ("loss", {"kept": 1, "scale": 2.0, "weight": ROW}),
        ("loss", {"kept": 2, "pred": BOXES.bfloat16(), "weight": BOXES}),
        ("gradient", {"by_pred": False, "by_target": True}),
        ("gradient", {"target": BOXES[:1].half(), "by_target": True}),
        ("fuse", {"scores": ROW.double()}),
        ("fuse", {"scores": ROW.half(), "boxes": BOXES.double()}),
        ("nonzero_pairs", {"name": "inside", "options": [], "a": BOXES[:, :2]}),
    ],
)
def test_a_tracer_is_told_the_true_shapes_and_types(name, change):
    operator = getattr(torch.ops.rotloss, name).default
    torch.library.opcheck(operator, tuple((GOOD[name] | change).values()), test_utils="test_faketensor")


def test_operands_on_two_devices_are_refused():
    with pytest.raises(ValueError, match="do not match"):
        checked_pair_shape(_formulas.IOU, BOXES, BOXES.to("meta"), None)
    with pytest.raises(ValueError, match="do not match"):
        sparse._kernel("overlap", [0.0], BOXES, BOXES.to("meta"), only_best=False)


def with_early_gradient(pred, target, weight=None, scale=None):
    return torch.ops.rotloss.loss("probiou", [], pred, target, weight, scale, 1)[0]


def by_twin(pred, target, weight=None):
    return rotloss.reference.probiou_loss(pred, target, weight, reduction="none")


def test_backward_uses_early_gradients_only_where_they_suffice():
    pred, target = pairs(4, dtype=torch.float64)
    weight = pred[:, 2] / 50

    def outcomes(loss):
        p = pred.clone().requires_grad_()
        value, upstream = loss(p, target), torch.arange(4.0, dtype=pred.dtype)
        twice = [torch.autograd.grad(value, p, upstream, retain_graph=True) for _ in range(2)]
        (first,) = torch.autograd.grad(loss(p, target), p, upstream, create_graph=True)
        value = loss(p, target)
        with forward_ad.dual_level():
            (dual,) = torch.autograd.grad(value, p, forward_ad.make_dual(upstream, upstream + 1))
            tangent = forward_ad.unpack_dual(dual).tangent
        by_weight = with_gradients(lambda p, w: loss(p, target, w), pred, weight)
        return twice, torch.autograd.grad(first.sum(), p), tangent, by_weight, with_gradients(loss, pred, target)

    assert_close(outcomes(with_early_gradient), outcomes(by_twin))


def test_zero_times_nan_is_zero_in_a_traced_backward():
    pred, target = pairs(3)
    pred[0] = math.nan
    value = with_early_gradient(pred.requires_grad_(), target, torch.tensor([1.0, 0, 1]))
    with FlopCounterMode(display=False):
        value.backward(torch.tensor([0, math.inf, 1]))
    assert (pred.grad[:2] == 0).all() and pred.grad[2].isfinite().all()


@pytest.mark.parametrize("scale", [None, 0.5])
def test_early_gradients_under_vmap(scale):
    def call(pred, target):
        return torch.ops.rotloss.loss("giou", [], pred, target, None, scale, 2)

    pred, target = (x.view(2, 3, 5) for x in pairs(6))
    assert_close(torch.vmap(call)(pred, target), [torch.stack(x) for x in zip(*map(call, pred, target), strict=True)])
