"""The assigners against their rules, written as loops over dense matrices."""

import math
import warnings

import pytest
import torch
from torch.testing import assert_close

import rotloss
from benchmarks import scenes
from rotloss.assign import BACKGROUND, IGNORED, max_iou, task_aligned

CLASSES = 3


def naive_task_aligned(scores, boxes, points, objects, labels, stride, top_k=13, final_k=None, alpha=1, beta=6, eps=0):
    grown = torch.cat([objects[:, :2], objects[:, 2:4].clamp_min(2 * stride), objects[:, 4:]], 1)
    inside = rotloss.points_in_boxes(points, grown).T.tolist()
    iou = rotloss.box_iou(objects, boxes)
    alignment, iou = (scores.T[labels] ** alpha * iou**beta).tolist(), iou.tolist()

    def best(row, anchors, count):
        return sorted(anchors, key=lambda anchor: -alignment[row][anchor])[:count]

    rows, anchors = range(len(objects)), range(len(points))
    picks = [best(row, [anchor for anchor in anchors if inside[row][anchor]], top_k) for row in rows]
    owners = {}
    for anchor in anchors:
        if wanting := [row for row in rows if anchor in picks[row]]:
            holding = [row for row in rows if inside[row][anchor]]
            owners[anchor] = wanting[0] if len(wanting) == 1 else max(holding, key=lambda row: iou[row][anchor])
    index, quality = [BACKGROUND] * len(points), [0.0] * len(points)
    for row in rows:
        own = best(row, [anchor for anchor in owners if owners[anchor] == row], final_k)
        for anchor in own:
            index[anchor] = row
            if alignment[row][anchor]:
                scale = max(iou[row][other] for other in own) / (alignment[row][own[0]] + eps)
                quality[anchor] = alignment[row][anchor] * scale
    return index, quality


def task(device, counts=(25, 0, 4), dtype=torch.float64, padding=0.0):
    """Crowded images of 128 pixels. A fifth of the objects are smaller than a stride."""
    generator = torch.Generator().manual_seed(0)
    points, strides = scenes.anchor_points(128)
    boxes = scenes.untrained_boxes(points, strides, len(counts))
    scores = torch.rand(len(counts), len(points), CLASSES, generator=generator)
    objects = scenes.scattered(len(counts) * max(counts), 128).view(len(counts), -1, 5)
    objects[:, ::5, 2:4] /= 20
    labels = torch.randint(CLASSES, objects.shape[:2], generator=generator)
    for image, count in enumerate(counts):
        objects[image, count:], labels[image, count:] = padding, -100
    return *(x.to(device, dtype) for x in (scores, boxes, points, objects)), labels.to(device)


@pytest.mark.parametrize("options", [{}, {"top_k": 7, "final_k": 1, "alpha": 0.5, "eps": 1e-9}, {"beta": 0}], ids=str)
@pytest.mark.parametrize("padding", [0.0, math.nan])
def test_task_aligned_follows_its_rules(device, options, padding):
    counts = (25, 0, 4)
    scores, boxes, points, objects, labels = task(device, counts, padding=padding)
    scores = (scores * 3).round() / 3  # ties, and zeros
    objects[0, 1], labels[0, 1] = objects[0, 2], labels[0, 2]
    index, quality = task_aligned(scores, boxes, points, objects, labels, stride=8, **options)
    for i, count in enumerate(counts):
        expected = naive_task_aligned(scores[i], boxes[i], points, objects[i, :count], labels[i, :count], 8, **options)
        assert index[i].tolist() == expected[0]
        assert quality[i].tolist() == pytest.approx(expected[1])


def test_candidates_replace_the_first_step(device):
    scores, boxes, points, objects, labels = task(device, (25,))
    ungrown = naive_task_aligned(scores[0], boxes[0], points, objects[0], labels[0], stride=0)[0]
    inputs = scores, boxes, points, objects, labels
    assert task_aligned(*inputs, stride=8, candidates=rotloss.sparse.points_in_boxes).match[0].tolist() == ungrown
    assert task_aligned(*inputs, stride=8).match[0].tolist() != ungrown


def test_an_object_smaller_than_a_stride_gets_anchors_wherever_it_lies(device):
    scores, boxes, points, _, _ = task(device, (1,) * 20)
    specks = scenes.scattered(20, 128).to(boxes)[:, None]
    specks[..., 2:4] = 1
    index, _ = task_aligned(scores, boxes, points, specks, specks.new_zeros(20, 1), stride=8)
    assert (index == 0).any(1).all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32(device, dtype):
    *inputs, labels = task(device, dtype=dtype)
    with torch.autocast(device, dtype):
        found = task_aligned(*(x.requires_grad_() for x in inputs), labels, stride=8), max_iou(inputs[1], inputs[3])
    inputs = [x.float() for x in inputs]
    assert_close(found, (task_aligned(*inputs, labels, stride=8), max_iou(inputs[1], inputs[3])), rtol=0, atol=0)
    assert not any(result.quality.requires_grad for result in found)


def test_any_leading_shape_and_nothing_at_all(device):
    scores, boxes, points, objects, labels = task(device, (6, 3, 0, 1))

    def both(change, anchors=slice(None), rows=slice(None)):
        s, b, o, c = map(change, (scores[:, anchors], boxes[:, anchors], objects[:, rows], labels[:, rows]))
        return [*task_aligned(s, b, points[anchors], o, c, stride=8), *max_iou(b, o)]

    whole = both(lambda x: x)
    for change in (lambda x: x[1], lambda x: x.unflatten(0, (2, 2)), lambda x: x[:0]):
        assert_close(both(change), [change(x) for x in whole])
    assert [x.shape for x in both(lambda x: x, anchors=slice(0))] == [(4, 0)] * 4
    assert [x.unique().tolist() for x in both(lambda x: x, rows=slice(0))] == [[BACKGROUND], [0]] * 2


def test_predictions_that_are_not_finite_spoil_no_other(device):
    scores, boxes, points, objects, labels = task(device)
    scores[0, ::7], boxes[0, ::5, 2] = 0, 0
    expected = task_aligned(scores, boxes, points, objects, labels, stride=8)
    scores[0, ::7], boxes[0, ::5, 2] = math.nan, math.inf
    assert_close(task_aligned(scores, boxes, points, objects, labels, stride=8), expected)


def test_another_overlap(device):
    inputs = task(device)
    squared = task_aligned(*inputs, stride=8, beta=3, overlap=lambda a, b: rotloss.box_iou(a, b, aligned=True) ** 2)
    plain = task_aligned(*inputs, stride=8)
    assert torch.equal(squared.match, plain.match)
    assert_close(squared.quality.amax(1), plain.quality.amax(1) ** 2)


def naive_max_iou(anchors, objects, absent, positive_iou=0.5, negative_iou=0.4, low_quality_iou=0.0, all_ties=True):
    iou = rotloss.box_iou(anchors, objects).nan_to_num().masked_fill(absent[:, None], -1)
    index = []
    for row in iou.tolist():
        best = max(row)
        positive, negative = best >= positive_iou and best > 0, 0 <= best < negative_iou
        index.append(row.index(best) if positive else BACKGROUND if negative else IGNORED)
    for number, column in enumerate(iou.T.tolist() if low_quality_iou is not None else []):
        if (best := max(column)) >= low_quality_iou and best > 0:
            for anchor in [i for i, value in enumerate(column) if value == best][: None if all_ties else 1]:
                index[anchor] = number
    return index, iou.amax(1).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"all_ties": False},
        {"low_quality_iou": None},
        {"positive_iou": 0.7, "negative_iou": 0.3, "low_quality_iou": 0.3},
        {"positive_iou": 0, "negative_iou": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize("ignores", [False, True])
def test_max_iou_follows_its_rules(device, options, ignores):
    anchors = scenes.retinanet_anchors(64).to(device, torch.float64)
    objects = task(device, (60, 0, 4))[3]
    objects[0, 1], objects[0, 2, 0], objects[0, 3, 0], anchors[5, 2] = objects[0, 4], 1e4, math.nan, math.inf
    absent, ignoring = anchors.new_zeros(3, len(anchors), dtype=torch.bool), {}
    if ignores:
        regions, outside = objects.roll(1, 0)[:, :4], anchors[:, 0] < 10
        ignoring = {"ignored_regions": regions, "ignored_iof": 0.3, "ignored_anchors": outside}
        absent = (rotloss.box_iou(anchors, regions, mode="iof") > 0.3).any(2) | outside
    index, quality = max_iou(anchors, objects, **options, **ignoring)
    for i in range(3):
        assert (index[i].tolist(), quality[i].tolist()) == naive_max_iou(anchors, objects[i], absent[i], **options)


def test_max_iou_at_its_thresholds(device):
    anchors = torch.tensor([[0.0, 0, 4, 2, 0], [0, 0, 4, 1, 0], [0, 0, 2, 1, 0], [9, 9, 1, 1, 0]], device=device)
    found = max_iou(anchors, anchors[:1], negative_iou=0.25)
    assert [x.tolist() for x in found] == [[0, 0, IGNORED, BACKGROUND], [1, 0.5, 0.25, 0]]
    assert max_iou(anchors, anchors[:1], ignored_regions=anchors[1:2]).quality.tolist() == [1, -1, -1, 0]


def test_a_scene_whose_matrix_would_take_a_terabyte():
    anchors = scenes.scattered(500_000, 100_000)
    index, quality = max_iou(anchors, anchors.flip(0))
    assert torch.equal(index, torch.arange(500_000).flip(0)) and quality.min() > 0.999


@pytest.mark.gpu
@pytest.mark.skipif(not rotloss.backends().cuda, reason="needs a GPU and the CUDA kernels")
@pytest.mark.parametrize("assigner", ["task_aligned", "max_iou"])
def test_a_batch_waits_for_the_gpu_at_most_twice(assigner):
    inputs = _, boxes, _, objects, _ = task("cuda", dtype=torch.float32)
    mask = boxes[..., 0] < 10
    call = {
        "task_aligned": lambda: task_aligned(*inputs, stride=8, final_k=1),
        "max_iou": lambda: max_iou(
            boxes, objects, all_ties=False, ignored_regions=objects[:, :2], ignored_anchors=mask
        ),
    }[assigner]
    call()
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert 1 <= sum("called a synchronizing CUDA operation" in str(warning.message) for warning in caught) <= 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": torch.ones(2, 4)}, r"scores must have shape \(2, 4, classes\), got \(2, 4\)"),
        ({"boxes": torch.ones(5)}, r"boxes must have shape \(\.\.\., A, 5\)"),
        ({"points": torch.ones(2, 4, 2)}, r"points must have shape \(4, 2\)"),
        ({"objects": torch.ones(3, 5)}, r"objects must have shape \(2, M, 5\)"),
        ({"points": torch.ones(3, 2)}, r"points must have shape \(4, 2\)"),
        ({"labels": torch.ones(2, 3, 1)}, r"labels must have shape \(2, 3\)"),
        ({"labels": torch.full((2, 3), 7)}, "labels must be from 0 to 6"),
        ({"labels": torch.full((2, 3), -1)}, "labels must be from 0 to 6"),
        ({"top_k": 0}, "top_k must be from 1"),
        ({"stride": -8}, "stride must be finite and at least 0"),
        ({"overlap": rotloss.box_iou}, r"overlap must give one number for each of its 24 pairs, got shape \(24, 24\)"),
    ],
)
def test_bad_input_to_task_aligned(change, message):
    shapes = {"scores": (2, 4, 7), "boxes": (2, 4, 5), "points": (4, 2), "objects": (2, 3, 5), "labels": (2, 3)}
    with pytest.raises(ValueError, match=message):
        task_aligned(**{name: torch.ones(shape) for name, shape in shapes.items()} | {"stride": 8} | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"objects": torch.ones(3, 3, 5)}, "leading dimensions of anchors and objects must broadcast"),
        ({"positive_iou": 50}, "positive_iou must be from 0 to 1"),
        ({"ignored_regions": torch.ones(2, 4)}, r"ignored_regions must have shape \(\.\.\., 5\)"),
        ({"ignored_anchors": torch.ones(2, 4)}, r"ignored_anchors must be booleans of shape \(\.\.\., 4\)"),
        ({"ignored_anchors": torch.ones(2, 3).bool()}, r"ignored_anchors must be booleans of shape \(\.\.\., 4\)"),
        ({"ignored_anchors": torch.ones(3, 4).bool()}, "leading dimensions of anchors and ignored_anchors"),
    ],
)
def test_bad_input_to_max_iou(change, message):
    with pytest.raises(ValueError, match=message):
        max_iou(**{"anchors": torch.ones(2, 4, 5), "objects": torch.ones(2, 3, 5)} | change)
