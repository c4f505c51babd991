"""Exported models hold standard operators alone, and give the kernels' results in a plain onnxruntime."""

import math

import pytest
import torch
from torch.testing import assert_close

import rotloss
from benchmarks import scenes

onnxruntime = pytest.importorskip("onnxruntime")


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def exported(function, *examples):
    """As a function of tensors whose first dimensions may have any size."""
    shapes = (tuple({0: torch.export.Dim.DYNAMIC} for _ in examples),)
    model = torch.onnx.export(Model(function).eval(), examples, dynamo=True, dynamic_shapes=shapes, verbose=False)
    assert {node.domain for node in model.model.graph.all_nodes()} == {""}
    assert not model.model.functions
    session = onnxruntime.InferenceSession(model.model_proto.SerializeToString())
    names = [x.name for x in session.get_inputs()]
    return lambda *inputs: [
        torch.from_numpy(x) for x in session.run(None, {k: x.numpy() for k, x in zip(names, inputs, strict=True)})
    ]


def test_box_iou_and_points():
    def function(a, b):
        return rotloss.box_iou(a, b), rotloss.points_in_boxes(a[:, :2], b)

    run = exported(function, scenes.scattered(4), scenes.scattered(3))
    for n, m in [(40, 70), (1, 1), (0, 5)]:
        a, b = scenes.scattered(n, 200), scenes.scattered(m, 200, 1)
        a[5:9], a[9:10, 3], a[10:11, 0] = b[5:9][: max(n - 5, 0)], 0, math.nan
        assert_close(run(a, b), function(a, b), atol=2e-5, rtol=0, equal_nan=True)


@pytest.mark.parametrize("cuboids", [False, True])
def test_nms(cuboids):
    """The 2D one has labels, in a floating-point column as detectors give them."""

    def function(rows):
        if cuboids:
            return (rotloss.cuboid.nms(rows[:, :7], rows[:, 7], 0.4),)
        return (rotloss.nms(rows[:, :5], rows[:, 5], 0.4, rows[:, 6]),)

    def detections(boxes, scores, labels):
        return torch.cat([scenes.raised(boxes) if cuboids else boxes, scores[:, None], labels[:, None]], 1)

    run = exported(function, detections(*scenes.detections(9), torch.zeros(9)))
    for count in (300, 41, 1, 0):
        boxes, scores = scenes.detections(count)
        scores = (scores * 10).round() - 5  # many ties
        boxes[3::50, 2], scores[4::50], scores[5::50] = math.inf, math.nan, -math.inf
        rows = detections(boxes, scores, torch.arange(count) % 3 / 2)
        assert_close(run(rows), function(rows))

    chain = torch.tensor([0, 0, 4, 2, 0.0]).repeat(201, 1)
    chain[:, 0] = torch.arange(201)
    rows = detections(chain, -chain[:, 0], torch.zeros(201))
    if cuboids:
        rows[:, 2], rows[:, 5] = 0, 1
    assert run(rows)[0].tolist() == list(range(0, 201, 2))


@pytest.mark.parametrize("view_count", [1, 4])
def test_fuse(view_count):
    def function(rows):
        views = rows[:, 7].long() if view_count > 1 else None
        return tuple(rotloss.fuse(rows[:, :5], rows[:, 5], 0.4, rows[:, 6], views=views, view_count=view_count))

    def detections(count):
        boxes, scores = scenes.detections(count)
        scores = (scores * 16).round() / 16  # many ties, and zeros
        boxes[13::50, 2], scores[14::50], boxes[15::50, 4] = math.inf, math.nan, 5000
        return torch.column_stack([boxes, scores, torch.arange(count) % 3 / 2, torch.arange(count) % 4])

    run = exported(function, detections(9))
    for count in (300, 41, 1, 0):
        assert_close(run(detections(count)), function(detections(count)))


def test_the_reference_nms_exports():
    boxes, scores = scenes.detections(60)
    program = torch.export.export(Model(lambda b, s: rotloss.reference.nms(b, s, 0.3)), (boxes, scores))
    assert torch.equal(program.module()(boxes, scores), rotloss.nms(boxes, scores, 0.3))
