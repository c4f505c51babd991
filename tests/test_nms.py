"""NMS against a naive greedy loop."""

import math

import pytest
import torch

import rotloss
from benchmarks import scenes


def naive(boxes, scores, threshold, labels=None):
    removes = rotloss.box_iou(boxes, boxes) > threshold
    if labels is not None:
        removes &= labels[:, None] == labels
    removes, values, kept = removes.cpu().numpy(), scores.tolist(), []
    usable = (boxes.isfinite().all(-1) & ~scores.isnan()).nonzero().flatten().tolist()
    for i in sorted(usable, key=lambda i: -values[i]):
        if not removes[kept, i].any():
            kept.append(i)
    return kept


def scene(count, device, **options):
    return tuple(x.to(device) for x in scenes.detections(count, **options))


@pytest.mark.parametrize("count", [0, 1, 2, 15, 16, 17, 63, 64, 257, 1024, 1025, 4096, 4097])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_sizes(backend, count, dtype):
    boxes, scores = (x.to(dtype) for x in scene(count, backend))
    kept = rotloss.nms(boxes, scores, 0.4)
    assert kept.dtype == torch.int64
    assert kept.tolist() == naive(boxes, scores, 0.4)


@pytest.mark.parametrize("threshold", [0, 0.1, 0.5, 0.9, 1])
@pytest.mark.parametrize("classes", [1, 3, 700])
def test_labels_thresholds_and_mixed_scales(device, threshold, classes, set_threads):
    set_threads(2)
    boxes, scores = scene(1500, device, per_object=30)
    boxes[::3, 2:4] *= torch.logspace(-2, 2, 500, device=device)[:, None]
    scores = (scores * 20).round() - 10  # many ties, negative scores and both zeros
    scores[::2] *= -1
    labels = (torch.arange(1500, device=device) % classes - 1) * 2**50
    assert rotloss.nms(boxes, scores, threshold, labels).tolist() == naive(boxes, scores, threshold, labels)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("seed", range(4))
def test_wild_numbers(backend, dtype, seed):
    boxes, scores = (x.to(dtype) for x in scene(600, backend, seed=seed))
    huge = torch.finfo(dtype).max
    wild = boxes.new_tensor([math.nan, math.inf, -math.inf, 0, 1e-42, 1e-20, 1e20, -1e30, huge, -huge])
    generator = torch.Generator().manual_seed(seed)
    for values in (boxes.view(-1), scores):
        places = torch.randperm(len(values), generator=generator)[: len(values) // 8]
        values[places] = wild[places % len(wild)].roll(seed)[torch.randperm(len(places), generator=generator)]
    for threshold in (0, 0.3):
        assert rotloss.nms(boxes, scores, threshold).tolist() == naive(boxes, scores, threshold)


def test_the_rule(lib, device):
    boxes = torch.tensor([[0, 0, 4, 2, 0], [1, 0, 2, 2, 0], [0, 0, 4, 2, 0], [math.nan] * 5], device=device)
    scores = torch.tensor([1, 1, 1, 2.0], device=device)
    assert lib.nms(boxes, scores, 0.5).tolist() == [0, 1]  # an IoU of exactly 0.5 is not above 0.5
    assert lib.nms(boxes, scores, 0.49).tolist() == [0]
    assert lib.nms(boxes, scores, 0.49, scores.new_tensor([0.5, 0.5, 0.25, 0])).tolist() == [0, 2]
    assert lib.nms(boxes, scores.new_tensor([math.nan, 1, 2, 3]), 0.5).tolist() == [2, 1]


def test_equals_the_reference_on_a_detectors_columns(device):
    boxes, scores = scene(300, device)
    output = torch.cat([boxes, scores[:, None], scores[:, None].mul(99).round() % 3], -1).half().requires_grad_()
    arguments = output[:, :5], output[:, 5], 0.3, output[:, 6]
    assert torch.equal(rotloss.nms(*arguments), rotloss.reference.nms(*arguments))


@pytest.mark.parametrize("threshold", [0, 0.2])
@pytest.mark.parametrize("angle", [0.8, -0.3, 1.5, 2.5])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_long_slanted_boxes(backend, threshold, angle, offset):
    rows = [scenes.marina(count, turn)[0] for count, turn in [(500, angle), (60, angle + 1), (40, angle + 0.01)]]
    boxes, scores = torch.cat(rows).to(backend), scenes.marina(600)[1].to(backend)
    boxes[::3, 2:] = boxes[::3, [3, 2, 4]] + boxes.new_tensor([0, 0, math.pi / 2])
    boxes[1::2, 3] /= 2
    boxes[:, :2] += offset
    assert rotloss.nms(boxes, scores, threshold).tolist() == naive(boxes, scores, threshold)


def test_three_rounds_on_a_gpu(device):
    boxes, scores = scene(8300, device, per_object=3)
    assert rotloss.nms(boxes, scores, 0.4).tolist() == naive(boxes, scores, 0.4)


def test_a_marina_of_a_million(real_device):
    """Every pair's upright bounds overlap, so a quadratic search would not end."""
    boxes, scores = (x.double() for x in scenes.marina(1_000_000 if real_device == "cpu" else 20_000))
    kept = rotloss.nms(boxes.to(real_device), scores.to(real_device), 0.1).sort().values
    assert set(kept.diff().tolist()) == {2, 3}  # only neighbours overlap


@pytest.mark.parametrize("direction", [1, -1])
def test_a_chain_in_which_each_box_removes_the_next(device, direction):
    boxes = torch.tensor([0, 0, 4, 2, 0.0], device=device).repeat(1300, 1)
    boxes[:, 0] = torch.arange(1300)
    assert rotloss.nms(boxes, -direction * boxes[:, 0], 0.5).tolist() == list(range(1300))[:: 2 * direction]


def test_a_large_scene(real_device):
    boxes, scores = scene(200_000, real_device)
    boxes[:20, 2:4] *= 300
    kept = rotloss.nms(boxes, scores, 0.5)
    # Greedy NMS keeps a box exactly when no better kept box removes it.
    sample = torch.arange(0, 200_000, 500, device=real_device)
    removed = ((rotloss.box_iou(boxes[kept], boxes[sample]) > 0.5) & (scores[kept, None] > scores[sample])).any(0)
    assert torch.equal(torch.isin(sample, kept), ~removed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"boxes": torch.ones(1, 3, 5)}, r"boxes must have shape \(N, 5\)"),
        ({"scores": torch.ones(2)}, r"scores must have shape \(3,\)"),
        ({"labels": torch.ones(3, 1)}, r"labels must have shape \(3,\)"),
        ({"iou_threshold": 50}, "iou_threshold must be from 0 to 1"),
        ({"iou_threshold": math.nan}, "iou_threshold must be finite"),
    ],
)
def test_bad_input(lib, arguments, message):
    with pytest.raises(ValueError, match=message):
        lib.nms(**{"boxes": torch.ones(3, 5), "scores": torch.ones(3), "iou_threshold": 0.5, **arguments})
