"""The input rules, for every loss, on the kernels and on the reference."""

import inspect
import math
import pickle
from operator import attrgetter

import numpy as np
import pytest
import torch
from cases import DEFAULTS, EVERY_DEFAULT, EVERY_VARIANT, each, pairs, with_gradients
from torch.testing import assert_close

import rotloss
from rotloss import _formulas
from rotloss._twins.rows import TWINS


@pytest.mark.parametrize(
    "name", [*rotloss.reference.__all__, *(f"cuboid.{x}" for x in rotloss.reference.cuboid.__all__)]
)
def test_twins_share_a_signature(name):
    public, twin = (attrgetter(name)(lib) for lib in (rotloss, rotloss.reference))
    assert inspect.signature(public) == inspect.signature(twin)
    assert pickle.loads(pickle.dumps(twin)) is twin


@each(EVERY_DEFAULT)
def test_shapes_broadcast_and_strides(loss, lib, device):
    f = loss(lib)
    pred, target = loss.pairs(12, device)
    rows = with_gradients(f, pred, target, reduction="none")
    assert rows[0].shape == (12,)
    assert_close(f(pred.view(2, 3, 2, -1), target.view(2, 3, 2, -1), reduction="none"), rows[0].view(2, 3, 2))
    assert_close(f(pred[3], target[3], reduction="none"), rows[0][3])

    wide = torch.cat([pred, pred], -1).requires_grad_()
    f(wide[:, loss.width :], target.T.contiguous().T, reduction="sum").backward()
    assert_close(wide.grad, torch.cat([torch.zeros_like(pred), rows[1]], -1))
    assert torch.equal(wide.detach()[:, loss.width :], pred)

    grid = with_gradients(f, pred[:, None], target[:4], reduction="none")
    full = with_gradients(f, pred[:, None].repeat(1, 4, 1), target[:4].repeat(12, 1, 1), reduction="none")
    assert_close(grid, (full[0], full[1].sum(1, keepdim=True), full[2].sum(0)))


@each(EVERY_DEFAULT)
def test_reductions(loss, lib, device):
    f = loss(lib)
    pred, target = loss.pairs(700, device, torch.float64)
    value, *grads = with_gradients(f, pred, target, reduction="none")
    for options, divisor in [
        ({"reduction": "sum"}, 1),
        ({}, 700),
        ({"avg_factor": 2.5}, 2.5),
        ({"avg_factor": torch.tensor([4], device=device)}, 4),
        ({"avg_factor": 0}, 1),
        ({"avg_factor": torch.tensor(0.0)}, 1),
    ]:
        assert_close(with_gradients(f, pred, target, **options), [x / divisor for x in (value.sum(), *grads)])


@each(EVERY_DEFAULT)
def test_upstream_gradients_and_repeated_backward(loss, device):
    pred, target = loss.pairs(9, device, torch.float64)
    _, expected, _ = with_gradients(loss(), pred, target, reduction="none")
    pred.requires_grad_()
    k = torch.arange(9.0, device=device, dtype=torch.float64)
    for value, factor in [(loss()(pred, target, reduction="none") @ k, k[:, None]), (3 * loss()(pred, target), 3 / 9)]:
        for _ in range(3):
            (grad,) = torch.autograd.grad(value, pred, retain_graph=True)
            assert_close(grad, expected * factor)
            grad.zero_()


@each(EVERY_DEFAULT)
def test_weights(loss, lib, device):
    f = loss(lib)
    pred, target = loss.pairs(5, device)
    weight = torch.tensor([0.5, 0, 2, 1, 3], device=device)
    value, grad_pred, grad_target = with_gradients(f, pred, target, reduction="none")
    expected = value * weight, grad_pred * weight[:, None], grad_target * weight[:, None]
    for given in (weight, weight[:, None], weight[:, None].repeat(1, loss.width), weight.double()):
        assert_close(with_gradients(f, pred, target, weight=given, reduction="none"), expected)
    assert_close(f(pred, target, weight > 0), (value * (weight > 0)).mean())
    assert_close(with_gradients(f, pred, target, weight, reduction="sum")[3], value)


@each(EVERY_DEFAULT, without=["smooth_l1_loss"])
def test_column_weights_are_averaged(loss, lib, device):
    pred, target = loss.pairs(6, device)
    weight = torch.arange(6.0 * loss.width, device=device).view(6, -1)
    assert_close(loss(lib)(pred, target, weight), loss(lib)(pred, target, weight.mean(-1)))


def test_smooth_l1_is_torchs_and_weights_each_column(lib, device):
    pred, target = pairs(40, device)
    weight = (torch.arange(200.0, device=device) % 3).view(40, 5)

    def expected(p, t):
        return (torch.nn.functional.smooth_l1_loss(p, t, reduction="none", beta=0.7) * weight).sum(-1)

    actual = with_gradients(lib.smooth_l1_loss, pred, target, weight=weight, beta=0.7, reduction="none")
    assert_close(actual, with_gradients(expected, pred, target))
    turned = pred + torch.tensor([0, 0, 0, 0, 3 * math.pi], device=device)
    assert_close(lib.smooth_l1_loss(turned, target, angle_period=math.pi), lib.smooth_l1_loss(pred, target))


@each(EVERY_DEFAULT)
@pytest.mark.parametrize("by_column", [False, True])
def test_rows_of_weight_zero_add_exactly_zero(loss, lib, device, by_column):
    pred, target = loss.pairs(100, device)
    weight = torch.zeros_like(pred if by_column else pred[:, 0])
    weight[:3] = 1
    pred[3::3], target[4::3], target[5::3] = math.nan, math.inf, 0
    result = with_gradients(loss(lib), pred, target, weight=weight, reduction="none")
    assert all((x[3:] == 0).all() for x in result)
    assert_close([x[:3] for x in result], with_gradients(loss(lib), pred[:3], target[:3], reduction="none"))


@each(EVERY_DEFAULT)
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_no_rows(loss, lib, device, reduction):
    empty = torch.zeros(3, 0, loss.width, device=device)
    value, grad, _ = with_gradients(loss(lib), empty, empty, reduction=reduction)
    assert value.item() == 0
    assert grad.shape == empty.shape


@each(EVERY_DEFAULT)
@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        (torch.float16, torch.float16, torch.float32),
        (torch.bfloat16, torch.float32, torch.float32),
        (torch.float32, torch.float64, torch.float64),
        (torch.float32, torch.int64, torch.float32),
        (torch.float64, torch.int32, torch.float64),
    ],
)
def test_types(loss, lib, device, first, second, result):
    pred, target = loss.pairs(8, device)
    pred, target = pred.to(first).requires_grad_(), target.to(second)
    with torch.autocast(device, torch.bfloat16):
        value = loss(lib)(pred, target)
    value.backward()
    expected, grad, _ = with_gradients(loss(lib), pred.to(result), target.to(result))
    assert_close((value, pred.grad), (expected, grad.to(first)))


@each(EVERY_DEFAULT, without=["smooth_l1_loss"])
def test_negative_sides(loss, lib, device):
    pred, target = loss.pairs(8, device)
    a, b = torch.ones_like(pred[:2])
    a[loss.sides.start], b[loss.sides] = -1, -1
    value, grad_pred, grad_target = with_gradients(loss(lib), pred, target)
    assert_close(with_gradients(loss(lib), pred * a, target * b), (value, grad_pred * a, grad_target * b))


@each(EVERY_VARIANT)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_degenerate_and_extreme_boxes_stay_finite(loss, lib, device, dtype):
    sides = torch.tensor([0, 1e-40, 1e-19, 1e-5, 1, 1e5])
    boxes = torch.cartesian_prod(torch.tensor([0, 1, 1e6]), torch.zeros(1), sides, sides, torch.tensor([0, 0.7]))
    if loss.width == 7:
        boxes = torch.stack([*boxes.T[:2], boxes[:, 0].flip(0), *boxes.T[2:4], sides.repeat(36), boxes[:, 4]], -1)
    boxes = boxes.to(device, dtype)
    pred, target = torch.broadcast_tensors(boxes[:, None], boxes)
    for x in with_gradients(loss(lib), pred, target, reduction="none"):
        assert x.isfinite().all()


@each(EVERY_DEFAULT)
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_non_finite_row_is_nan_alone(loss, lib, device, bad):
    pred, target = loss.pairs(20, device)
    clean = with_gradients(loss(lib), pred, target, reduction="none")
    for column in range(loss.width):
        pred[column, column], target[loss.width + column, column] = bad, bad
    for x, expected in zip(with_gradients(loss(lib), pred, target, reduction="none"), clean, strict=True):
        assert x[: 2 * loss.width].isnan().all()
        assert torch.equal(x[2 * loss.width :], expected[2 * loss.width :])


@each(EVERY_VARIANT)
def test_identical_boxes_are_a_minimum_with_no_push(loss, lib, device):
    near, flat = pairs(200, device, max_aspect=100)
    flat[:50, 4], flat[40:60, 3] = 0, flat[40:60, 2]
    near, boxes = loss.lift(near), loss.lift(flat)
    value, grad_pred, grad_target = with_gradients(loss(lib), boxes, boxes, reduction="none")
    assert (value <= loss(lib)(near, boxes, reduction="none")).all()
    if loss.name != "kfiou_loss":
        assert (value - (0.5 if loss.options.get("tau") == 2 else 0)).abs().max() <= 3e-7
    lever = torch.cat([*[flat[:, 3:4]] * loss.sides.start, boxes[:, loss.sides], torch.ones_like(value)[:, None]], -1)
    assert (grad_pred * lever).abs().max() <= 1e-6
    assert (grad_target * lever).abs().max() <= 1e-6


@each(EVERY_DEFAULT, without=["smooth_l1_loss", "kfiou_loss"])
@pytest.mark.parametrize("scale", [2.0**-50, 2.0**-10, 2.0**60])
def test_no_absolute_epsilon(loss, lib, device, scale):
    pred, target = loss.pairs(30, device)
    k = torch.tensor([scale] * (loss.width - 1) + [1], device=device)
    value, grad, _ = with_gradients(loss(lib), pred * k, target * k, reduction="none")
    assert_close((value, grad * k), with_gradients(loss(lib), pred, target, reduction="none")[:2])


@each(EVERY_DEFAULT)
def test_second_derivatives(loss, lib, device):
    inputs = [x.requires_grad_() for x in loss.pairs(2, device, torch.float64)]
    assert torch.autograd.gradgradcheck(loss(lib), inputs, fast_mode=True)


@each(DEFAULTS)
def test_second_derivatives_of_parallel_boxes(loss, device):
    pred, target = torch.tensor([[1, 0.7, 3, 2, 0], [0, 0, 4, 2.2, 0]], device=device)
    single = torch.autograd.functional.hessian(lambda p: loss()(p, target), pred)
    tilted = pred.double() + pred.new_tensor([0, 0, 0, 0, 1e-6])
    expected = torch.autograd.functional.hessian(lambda p: loss()(p, target.double()), tilted)
    assert_close(single.double(), expected, atol=1e-3, rtol=1e-3)


@each(EVERY_DEFAULT)
@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_pair_that_is_not_used_adds_nothing(loss, lib, device, as_matrix):
    pred, target = loss.pairs(12, device)
    padded = torch.cat([target[:9], target[9:] * math.nan])

    def used_part(p, t):
        return loss(lib)(p[:, None], t, reduction="none")[:, :9] if as_matrix else loss(lib)(p, t, reduction="none")[:9]

    assert_close(with_gradients(used_part, pred, padded), with_gradients(used_part, pred, target))
    _, grad_pred, grad_target = with_gradients(
        lambda p, t: 0 * loss(lib)(p[:, None] if as_matrix else p, t), pred, padded
    )
    assert (grad_pred == 0).all() and (grad_target == 0).all()


@each(EVERY_DEFAULT)
@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_weight_of_zero_stops_an_infinite_upstream(loss, lib, device, as_matrix):
    pred, target = loss.pairs(9, device)
    pred, weight = pred[:, None] if as_matrix else pred, torch.arange(9, device=device) % 2
    _, grad_pred, grad_target = with_gradients(
        lambda p, t: loss(lib)(p, t, weight, reduction="none").sqrt(), pred, target
    )
    assert grad_pred.isfinite().all()
    assert (grad_target[::2] == 0).all() and (grad_target[1::2] != 0).any(-1).all()


@pytest.mark.parametrize("batch", [2, 3, 5])
@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_weights_meaning_follows_its_rank_alone(lib, batch, count):
    ones = torch.ones(batch, count, 5)

    def weighted(*shape):
        weight = torch.arange(math.prod(shape), dtype=torch.float32).view(shape) + 1
        return lib.smooth_l1_loss(ones, 0 * ones, weight, beta=0, reduction="none"), weight

    for shape in [(batch, 1, 1), (1, count, 1), (1, 1, 5), (batch, count, 1), ()]:
        value, weight = weighted(*shape)
        assert torch.equal(value, (ones * weight).sum(-1))
    value, weight = weighted(batch, count)
    assert torch.equal(value, 5 * weight)
    for shape in [(count, 1), (batch, 1), (1, 5), (1, count), (5,), (count,), (1, batch, count, 1)]:
        with pytest.raises(ValueError, match="give it the boxes' 3 dimensions"):
            weighted(*shape)


def test_a_matrix_takes_the_weights_of_either_side(lib):
    pred, target = pairs(9)
    matrix, weight = lib.giou_loss(pred[:, None], target, reduction="none"), torch.arange(9.0)
    assert_close(lib.giou_loss(pred[:, None], target, weight, reduction="none"), matrix * weight)
    assert_close(
        lib.giou_loss(pred[:, None], target[None], weight[:, None], reduction="none"), matrix * weight[:, None]
    )
    with pytest.raises(ValueError, match="weight must have shape"):  # pred's leading shape, or a column for target?
        lib.giou_loss(pred[:, None], target, weight[:, None])


@each(EVERY_DEFAULT)
def test_tensors_whose_memory_is_not_their_value(loss, device):
    def negative_view(x):
        return torch.complex(x, -x).conj().imag

    pred, target = loss.pairs(6, device)
    weight = pred[:, 0] / 100
    assert negative_view(pred).is_neg()
    expected = with_gradients(loss(), pred, target, weight=weight, reduction="none")
    views = negative_view(pred), negative_view(target)
    assert_close(with_gradients(loss(), *views, weight=negative_view(weight), reduction="none"), expected)
    for first in (pred, pred[:, None]):
        value = loss()(first.requires_grad_(), target, reduction="none")
        gradients = [
            torch.autograd.grad(value, first, f(value.detach()), retain_graph=True)
            for f in (negative_view, torch.clone)
        ]
        assert_close(*gradients)
        zero = with_gradients(lambda p: torch.cat([weight, loss()(p, target, reduction="none").flatten()]).sgn(), first)
        assert (zero[1] == 0).all()


def test_the_other_functions_on_a_negative_view(device):
    boxes = torch.cat(pairs(6, device))
    view = torch.complex(boxes, -boxes).conj().imag
    for call in (
        lambda b: rotloss.box_iou(b, b),
        lambda b: rotloss.polar_radii(b, 5),
        lambda b: rotloss.nms(b, b[:, 0], 0.3),
        lambda b: rotloss.points_in_boxes(b[:, :2], b),
    ):
        assert torch.equal(call(view), call(boxes))


def test_options_go_by_name():
    assert _formulas.formula("iou", mode="log") is _formulas.formula("iou", mode="log")  # checked once
    with pytest.raises(TypeError, match=r"iou has the options \['mode'\], got \[\]"):
        _formulas.formula("iou")
    with pytest.raises(TypeError, match=r"got \['mode', 'tau'\]"):
        _formulas.formula("iou", mode="log", tau=1)
    with pytest.raises(ValueError, match="another number of options"):
        torch.ops.rotloss.loss("iou", [0.0, 1.0], torch.ones(5), torch.ones(5), None, None, 0)
    assert TWINS.keys() == _formulas.REGISTRY.keys()


BOXES = torch.ones(3, 5)


@each(DEFAULTS)
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"pred": BOXES.numpy()}, TypeError, "pred must be a torch.Tensor, got ndarray"),
        ({"target": torch.ones(3, 4)}, ValueError, r"target must have shape \(\.\.\., 5\).*got \(3, 4\)"),
        ({"pred": torch.ones(()), "target": torch.ones(())}, ValueError, "pred must have shape"),
        ({"target": torch.ones(2, 5)}, ValueError, r"must broadcast, got shapes \(3, 5\) and \(2, 5\)"),
        ({"pred": BOXES.bool()}, TypeError, "pred must hold .* got torch.bool"),
        ({"pred": BOXES.cfloat()}, TypeError, "pred must be .* real numbers, got torch.complex64"),
        ({"pred": BOXES.to_sparse()}, TypeError, "pred must be a dense"),
        ({"target": BOXES.to("meta")}, ValueError, "target must be on the same device.*got meta"),
        ({"weight": torch.ones(5)}, ValueError, r"weight must have shape \(3,\) or \(3, 5\), got \(5,\)"),
        ({"weight": torch.ones(3, 4)}, ValueError, "weight must have shape"),
        ({"weight": 2.0}, TypeError, "weight must be a torch.Tensor"),
        ({"reduction": "max"}, ValueError, "reduction must be one of 'mean', 'sum', 'none', got 'max'"),
        ({"avg_factor": -1}, ValueError, "avg_factor must be finite and at least 0"),
        ({"avg_factor": torch.ones(2)}, ValueError, "avg_factor must hold one number"),
        ({"avg_factor": 2, "reduction": "sum"}, ValueError, "avg_factor needs reduction='mean'"),
    ],
)
def test_bad_tensors(loss, lib, arguments, error, message):
    with pytest.raises(error, match=message):
        loss(lib)(**{"pred": BOXES, "target": BOXES, **arguments})


@pytest.mark.parametrize(
    ("name", "option", "value", "error"),
    [
        ("jiou_loss", "n", 0, ValueError),
        ("jiou_loss", "n", 2**40, ValueError),
        ("jiou_loss", "n", 7.5, TypeError),
        ("jiou_loss", "n", True, TypeError),
        ("jiou_loss", "center_weight", math.nan, ValueError),
        ("gwd_loss", "fun", "log", ValueError),
        ("gwd_loss", "tau", 0.5, ValueError),
        ("gwd_loss", "sqrt", "no", TypeError),
        ("gwd_loss", "sqrt", 1, TypeError),
        ("gwd_loss", "tau", [1], TypeError),
        ("jiou_loss", "mode", "score", ValueError),
        ("kld_loss", "alpha", 0, ValueError),
        ("kfiou_loss", "beta", "1", TypeError),
        ("iou_loss", "mode", "iof", ValueError),
        ("smooth_l1_loss", "angle_period", 0, ValueError),
        ("box_iou", "mode", "giou", ValueError),
    ],
)
def test_bad_options(lib, name, option, value, error):
    with pytest.raises(error, match=f"^{option} must"):
        getattr(lib, name)(BOXES, BOXES, **{option: value})


def test_errors_name_the_boxes_as_the_function_does(lib):
    with pytest.raises(ValueError, match=r"^b must have shape"):
        lib.jiou(BOXES, BOXES[:, :4])
    for name in ("giou_loss", "box_iou"):
        with pytest.raises(ValueError, match="same device"):
            getattr(lib, name)(BOXES.to("meta"), BOXES)
    with pytest.raises(ValueError, match="weight must have shape"):
        lib.giou_loss(BOXES, BOXES, torch.ones(2, 1))


def test_a_number_may_be_numpys_but_not_a_truth():
    pred, target = pairs(3)
    assert rotloss.gwd_loss(pred, target, alpha=np.float32(0.5)) == rotloss.gwd_loss(pred, target, alpha=0.5)
    with pytest.raises(TypeError, match="alpha must be a number"):
        rotloss.gwd_loss(pred, target, alpha=True)


def test_an_avg_factor_gets_its_gradient_and_may_stay_on_the_cpu(lib):
    pred, target = pairs(3)
    value, by_factor = with_gradients(lambda k: lib.giou_loss(pred, target, avg_factor=k), torch.tensor(2.0))
    assert_close(by_factor, -value / 2)
    assert lib.giou_loss(pred.to("meta"), target.to("meta"), avg_factor=torch.tensor(2.0)).is_meta
    with pytest.raises(ValueError, match="avg_factor must be on the same device"):
        lib.giou_loss(pred, target, avg_factor=torch.ones(1, device="meta"))


def test_weights_and_numbers_that_are_not_finite(lib, device):
    """The rows: a NaN box with a weight and without, a NaN weight, and a sound pair."""
    pred, target = pairs(4, device)
    pred[:2, 0], weight = math.nan, pred.new_tensor([1, 0, math.nan, 1])
    value, by_pred, _ = with_gradients(lib.kfiou_loss, pred, target, weight=weight, reduction="none")
    assert value.isnan().tolist() == by_pred.isnan().all(1).tolist() == [True, False, True, False]

    def last(p, w):
        return lib.kfiou_loss(p, target, w, reduction="none")[3]

    assert (with_gradients(last, pred, w=weight)[1][:3] == 0).all()
    assert (with_gradients(last, pred, weight)[1][:3] == 0).all()
    assert with_gradients(lambda w: lib.kfiou_loss(pred, target, w), weight)[1][1] == 0
