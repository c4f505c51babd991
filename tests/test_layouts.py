"""Broadcast, sliced and half-precision operands give what their contiguous float32 copies do, and are not copied."""

import functools
import itertools
import math

import pytest
import torch
from cases import EVERY_DEFAULT, Case, each, pairs, with_gradients
from torch.testing import assert_close

import rotloss

SHAPES = [  # of pred and of target
    ((37, 1), (19,)),
    ((1, 37), (19, 1)),
    ((3, 130, 1), (3, 1, 5)),
    ((2, 1, 9), (2, 4, 1)),
    ((2, 3, 7, 1), (2, 1, 1, 18)),
    ((2, 1, 3, 7), (2, 5, 1, 1)),
    ((2, 1, 9, 1), (1, 3, 1, 4)),
    ((4, 1, 3), (1, 5, 3)),
    ((3, 40), (40,)),
    ((3, 40), (3, 1)),
    ((70,), ()),
    ((), (70,)),
    ((2, 1), (3,)),
    ((0, 1), (9,)),
    ((9, 1), (0,)),
    ((2, 3, 2, 3), (2, 3, 2, 3)),
]
SOME = [("giou_loss", {}), ("smooth_l1_loss", {}), ("cuboid.diou_loss", {})]  # one for each shape of box


def crowd(loss, shape, device, seed, dtype=torch.float64):
    """Boxes that nearly all overlap."""
    boxes = loss.pairs(math.prod(shape), device, dtype, seed=seed)[1]
    boxes[:, :2] /= 30
    return boxes.view(*shape, loss.width)


def copied(function):
    return lambda p, t, **options: function(*(x.contiguous() for x in torch.broadcast_tensors(p, t)), **options)


def ramp(shape, device, dtype=torch.float64):
    """With zeros, and in an order that is not contiguous."""
    numbers = (torch.arange(math.prod(shape), device=device, dtype=dtype) % 7 - 1).view(shape[::-1])
    return numbers.permute(*range(len(shape))[::-1]) if shape else numbers


@each(EVERY_DEFAULT)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shapes", SHAPES[:3], ids=str)
def test_every_loss_as_a_matrix(loss, backend, dtype, shapes):
    pred, target = (crowd(loss, shape, backend, seed, dtype) for seed, shape in enumerate(shapes))
    actual, expected = (with_gradients(f, pred, target, reduction="none") for f in (loss(), copied(loss())))
    assert torch.equal(actual[0], expected[0])
    assert_close(actual, expected, atol=300 * torch.finfo(dtype).eps * expected[1].abs().max().item(), rtol=1e-5)


@each(SOME)
@pytest.mark.parametrize("shapes", SHAPES, ids=str)
@pytest.mark.parametrize("weights", [None, "pairs", "columns", "one side"])
def test_shapes_weights_and_reductions(loss, device, shapes, weights):
    pred, target = (crowd(loss, shape, device, seed) for seed, shape in enumerate(shapes))
    lead = torch.broadcast_shapes(*shapes)
    weight = {"pairs": lead, "columns": (*lead, loss.width), "one side": min(shapes, key=len)}.get(weights)
    weight = None if weight is None else ramp(weight, device).abs()
    whole = weight.expand(lead) if weights == "one side" else weight
    for reduction, k in (("none", ramp(lead, device) + 0.5), ("mean", 3)):

        def ours(p, t, reduction=reduction, k=k):
            return loss()(p, t, weight, reduction=reduction) * k

        def twin(p, t, reduction=reduction, k=k):
            return copied(loss(rotloss.reference))(p, t, weight=whole, reduction=reduction) * k

        expected = with_gradients(twin, pred, target)
        assert_close(with_gradients(ours, pred, target), expected)
        assert_close(with_gradients(ours, pred, t=target), expected[:2])
        assert_close(with_gradients(functools.partial(ours, pred), target), expected[::2])


def layouts(boxes):
    """The same (6, 50) boxes, laid out in other ways."""
    width = boxes.shape[-1]
    yield boxes
    yield torch.cat([boxes, boxes[..., :1]], -1)[..., :width]
    yield torch.cat([boxes, boxes, boxes], -1)[..., 2 * width :]
    yield boxes.repeat_interleave(2, -1)[..., ::2]
    yield torch.cat([boxes, boxes], 1)[:, :50]
    yield boxes.movedim(-1, 0).contiguous().movedim(0, -1)
    yield boxes.transpose(0, 1).contiguous().transpose(0, 1)


@each(SOME)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_strides_and_types(loss, backend, dtype):
    pred, target = (x.view(6, 50, -1) for x in loss.pairs(300, backend, dtype))
    weight, computed = pred.abs() / 64, torch.promote_types(dtype, torch.float32)
    for as_matrix in (False, True):

        def call(p, t, weight, as_matrix=as_matrix):
            p, t, weight = (p[:, :, None], t[:, None, :9], weight[:, :, None]) if as_matrix else (p, t, weight)
            return loss()(p, t, weight, reduction="none")

        value, *grads = with_gradients(call, pred.to(computed), target.to(computed), weight=weight.to(computed))
        for p, t, w in zip(
            layouts(pred), itertools.islice(itertools.cycle(layouts(target)), 1, None), layouts(weight), strict=False
        ):
            assert_close(with_gradients(call, p, t, weight=w), (value, *(g.to(dtype) for g in grads)), atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_half_precision_number_is_read_and_written_as_torch_does(backend, dtype):
    every = torch.arange(-(2**15), 2**15, device=backend).short().view(dtype)
    boxes = torch.nn.functional.pad(every[:, None], (0, 4))
    size = every.float().abs()
    expected = torch.where(size.isinf(), math.nan, torch.where(size < 2**-126, 0, size))
    read = rotloss.smooth_l1_loss(boxes, boxes.new_zeros(5).expand_as(boxes), beta=0, reduction="none")
    assert_close(read, expected, atol=0, rtol=0, equal_nan=True)

    # The gradient of L1 is its upstream: here each number, and those halfway to the next and on either side of that.
    finite = size[size.isfinite() & (size > 2**-126)].unique()[:: 1 if backend == "cuda" else 7]
    halfway = finite * (1 + torch.finfo(dtype).eps / 2)
    upstream = torch.cat(
        [finite, -halfway, halfway * (1 + 2**-22), halfway * (1 - 2**-22), finite[-1:] * 1.5, finite[:9] / 2]
    )
    upstream = upstream[upstream.abs() > 2**-126]
    ones = boxes.new_ones(len(upstream), 5).requires_grad_()
    rotloss.smooth_l1_loss(ones, 0 * ones.detach(), beta=0, reduction="none").backward(upstream)
    assert torch.equal(ones.grad[:, 0], upstream.to(dtype))


def test_a_float16_gradient_is_scaled_before_it_is_rounded(device):
    pred, target = pairs(50, device, torch.float16)

    def scaled(p):
        return rotloss.jiou_loss(p, target, avg_factor=2**24) * 2**24

    assert_close(with_gradients(scaled, pred)[1], with_gradients(scaled, pred.float())[1].half())


def peak_bytes(function, device):
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - before
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        function()
    events = sorted(
        (e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"), key=lambda e: e.start_ns()
    )
    return max(itertools.accumulate(e.nbytes() for e in events))


@each(SOME)
def test_a_matrix_needs_little_more_than_its_output(loss, real_device):
    pred, target = crowd(loss, (8, 900, 1), real_device, 0).float(), crowd(loss, (8, 1, 300), real_device, 1).float()
    peak = peak_bytes(lambda: with_gradients(loss(), pred, target, reduction="none"), real_device)
    assert 1 <= peak / (4 * 8 * 900 * 300) < 1.1
    assert peak_bytes(lambda: with_gradients(loss(), pred, target), real_device) / (4 * 8 * 900 * 300) < 0.1


def test_a_batch_of_small_matrices_stores_no_gradient_for_each_pair(real_device):
    a, b = (x.view(-1, 7, 5) for x in pairs(14_000, real_device))
    assert peak_bytes(lambda: with_gradients(rotloss.box_iou, a, b), real_device) < 4 * 14_000 * (7 + 5 + 5 + 3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_rows_need_nothing_but_their_gradient(real_device, dtype):
    pred, target = (torch.cat([x, x], -1)[:, :5] for x in Case("jiou_loss", {}).pairs(100_000, real_device, dtype))
    peak = peak_bytes(lambda: with_gradients(lambda p: rotloss.jiou_loss(p, target), pred), real_device)
    assert 1 <= peak / (pred.numel() * pred.element_size()) < 1.05
