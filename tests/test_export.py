"""Every public function under torch.export and torch.compile, on rows that a mask has chosen."""

import pytest
import torch
from calls import CALLS, NOT_CALLS_ON_BOXES, PUBLIC_FUNCTIONS, Model, inputs, on_chosen_rows
from cases import with_gradients
from torch.testing import assert_close

import rotloss

ANY_ROWS = (({0: torch.export.Dim.AUTO},) * 3,)


def compiled(function):
    torch.compiler.reset()
    unknown_sizes = torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
    return unknown_sizes(torch.compile(function, fullgraph=True, backend="aot_eager"))


def test_the_calls_cover_every_public_function():
    assert CALLS.keys() == PUBLIC_FUNCTIONS - NOT_CALLS_ON_BOXES


@pytest.mark.parametrize("name", CALLS)
def test_export(name):
    model = Model(on_chosen_rows(CALLS[name]))
    exported = torch.export.export(model, inputs(20), dynamic_shapes=ANY_ROWS, strict=False).module()
    a, b, scores = inputs(50, seed=1)
    for chosen in (scores, scores * 0, torch.arange(50.0).eq(7).float()):  # many rows, none, and one
        assert_close(exported(a, b, chosen), model(a, b, chosen))


# The losses share one operator and all their Python, so one stands for the rest.
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in CALLS if not name.endswith("_loss")]


@pytest.mark.parametrize("name", ["giou_loss", *SLOW])
def test_compile(name):
    model = Model(on_chosen_rows(CALLS[name]))
    a, b, scores = inputs(20)
    results = [run(a.requires_grad_(), b, scores) for run in (compiled(model), model)]
    assert_close(*results)
    if differentiable := [i for i, x in enumerate(results[1]) if x.requires_grad]:
        assert_close(*(torch.autograd.grad(sum(x[i].sum() for i in differentiable), a) for x in results))


def after_nms(a, b, scores):
    keep = rotloss.nms(a, scores, 0.5)
    matrix = rotloss.diou_loss(a[keep][:, None], b, scores[keep][:, None, None], reduction="none")
    return rotloss.gwd_loss(a[keep], b[:1], scores[keep]) + matrix.sum() + rotloss.box_iou(b, a[keep]).sum()


@pytest.mark.slow
def test_rows_that_nms_has_chosen_broadcast():
    a, b, scores = inputs(20)
    assert_close(
        torch.export.export(Model(after_nms), (a, b, scores)).module()(a, b, scores)[0], after_nms(a, b, scores)
    )
    assert_close(*(with_gradients(f, a, b, scores=scores) for f in (compiled(after_nms), after_nms)))


def test_an_exported_graph_checks_that_chosen_rows_agree():
    a, b, scores = inputs(20)
    model = Model(lambda a, b, scores: rotloss.giou_loss(a[scores > 0.5], b[scores > 0.6]))
    exported = torch.export.export(model, (a, b, scores.round()), strict=False).module()
    assert_close(exported(a, b, scores.round()), model(a, b, scores.round()))
    with pytest.raises(RuntimeError, match="assertion failed"):
        exported(a, b, torch.linspace(0, 1, 20))


def test_an_exported_assigner_checks_its_labels():
    def assign(a, b, labels):
        return rotloss.assign.task_aligned(a[:, :2].sigmoid(), a, a[:, :2], b, labels, stride=2)

    a, b, _ = inputs(6)
    exported = torch.export.export(Model(assign), (a, b, torch.zeros(6)), strict=False).module()
    with pytest.raises(RuntimeError, match="labels must be from 0"):
        exported(a, b, -torch.ones(6))


def test_a_weight_for_one_side_assumes_nothing_of_the_other():
    def matrix(a, b, scores):
        return rotloss.giou_loss(a[scores > 0.5][:, None], b[None], scores[None])

    tensors = inputs(9)
    assert_close(torch.export.export(Model(matrix), tensors, strict=False).module()(*tensors)[0], matrix(*tensors))
