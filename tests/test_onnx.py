"""Exported models hold standard operators alone, and give the kernels' results in a plain onnxruntime."""

import math

import pytest
import torch
from calls import CALLS, Model, inputs, on_chosen_rows
from torch.testing import assert_close

import rotloss
from benchmarks import scenes

onnxruntime = pytest.importorskip("onnxruntime")
onnx = pytest.importorskip("onnx")

pytestmark = pytest.mark.slow


def exported(function, *examples):
    """As a function of tensors whose first dimensions may have any size."""
    shapes = (tuple({0: torch.export.Dim.DYNAMIC} for _ in examples),)
    model = torch.onnx.export(Model(function).eval(), examples, dynamo=True, dynamic_shapes=shapes, verbose=False)
    assert {node.domain for node in model.model.graph.all_nodes()} == {""}
    assert not model.model.functions
    session = onnxruntime.InferenceSession(model.model_proto.SerializeToString())
    names = [x.name for x in session.get_inputs()]
    return lambda *tensors: [
        torch.from_numpy(x) for x in session.run(None, {k: x.numpy() for k, x in zip(names, tensors, strict=True)})
    ]


@pytest.mark.parametrize("name", CALLS)
def test_every_public_function_on_chosen_rows(name):
    model = Model(on_chosen_rows(CALLS[name]))
    run = exported(model, *inputs(20))
    a, b, scores = inputs(90, seed=1)
    if name not in ("box_convert", "normalize_boxes"):  # which have a kink there, or promise nothing of a NaN's row
        a[5:9], a[9, 3], a[10, 0], a[11, 2], scores[5:12] = b[5:9], 0, math.nan, math.inf, 0.5
    for chosen in (scores, scores * 0, torch.arange(90).eq(3).float()):  # many rows, none, and one
        assert_close(run(a, b, chosen), model(a, b, chosen), atol=1e-3, rtol=1e-4, equal_nan=True)


def test_nms_and_fusion_on_a_detectors_rows():
    """The labels are a floating-point column."""

    def function(rows):
        return tuple(rotloss.fuse(rows[:, :5], rows[:, 5], 0.5, rows[:, 6]))

    def check(boxes, scores, labels):
        rows = torch.column_stack([boxes, scores, labels])
        assert_close(run(rows), function(rows))

    run = exported(function, torch.ones(9, 7))
    for count in (300, 41, 1, 0):
        boxes, scores = scenes.detections(count)
        scores = (scores * 16).round() / 16 - 0.25  # many ties, and scores with no vote
        boxes[3::50, 2], scores[4::50], scores[5::50], boxes[15::50, 4] = math.inf, math.nan, -math.inf, 5000
        check(boxes, scores, torch.arange(count) % 3 / 2)

    chain = torch.tensor([0, 0, 4, 2, 0.0]).repeat(201, 1)  # each box removes the next
    chain[:, 0] = torch.arange(201)
    check(chain, -chain[:, 0], torch.zeros(201))

    grid = torch.cartesian_prod(*map(torch.tensor, ([0, 0.5], [0.0, 1], [1.0, 2, 3, 6], [1.0, 3, 5, 6], [0.0])))
    assert (rotloss.box_iou(grid, grid) == 0.5).sum() > 100  # ties with the threshold
    for seed in range(20):
        check(grid, torch.rand(len(grid), generator=torch.Generator().manual_seed(seed)), torch.zeros(len(grid)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # numpy's, of overflow in branches that are not chosen
def test_a_runtime_that_lowers_the_model_to_float16():
    """As TensorRT's --fp16 may. ONNX's own evaluator computes in the type that it is given."""

    def function(a, b):
        return (rotloss.box_iou(a, b, aligned=True),)

    a = torch.tensor([[50.0, 40, 30, 10, angle] for angle in (0, 0, 0.5, 0.5, 0.5, math.pi / 2)])
    b = torch.tensor([[52.0, 41, 28, 12, angle] for angle in (0, 0, 0.5, 0.5, 0.25, 0)])
    b[1:3], a[3, 3] = a[1:3], 0.25
    model = torch.onnx.export(Model(function).eval(), (a, b), dynamo=True, verbose=False).model_proto
    for constant in model.graph.initializer:
        if constant.data_type == onnx.TensorProto.FLOAT:
            numbers = onnx.numpy_helper.to_array(constant).clip(-65504, 65504).astype("float16")
            constant.CopyFrom(onnx.numpy_helper.from_array(numbers, constant.name))
    feeds = {x.name: boxes.half().numpy() for x, boxes in zip(model.graph.input, (a, b), strict=True)}
    found = pytest.importorskip("onnx.reference").ReferenceEvaluator(model).run(None, feeds)
    assert found[0].dtype == "float16"
    assert_close([torch.from_numpy(x).float() for x in found], function(a, b), atol=0.01, rtol=0)


def test_the_reference_nms_exports():
    boxes, scores = scenes.detections(60)
    program = torch.export.export(Model(lambda b, s: rotloss.reference.nms(b, s, 0.3)), (boxes, scores))
    assert torch.equal(program.module()(boxes, scores)[0], rotloss.nms(boxes, scores, 0.3))
