"""What rotloss asks of torch's tracers and private state, also as older releases answer."""

import sys

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental import symbolic_shapes

from rotloss import _sizes, _torch


@pytest.fixture(params=["as it is", "without guard_or_false"])
def unknown(request, monkeypatch):
    """Makes sizes such as the number of rows that a mask has chosen."""
    if request.param != "as it is":
        monkeypatch.delattr(symbolic_shapes, "guard_or_false", raising=False)
    return symbolic_shapes.ShapeEnv().create_unbacked_symint


def test_unknown_sizes_are_unsure_until_they_are_assumed_to_agree(unknown):
    one, other = unknown(), unknown()
    assert _sizes.surely(one == one) and not _sizes.surely(one == other) and not _sizes.surely(one != other)
    assert not _sizes.surely_equal((one, 5), (other, 5)) and not _sizes.surely_equal((one,), (one, 5))
    assert not _sizes.shapes_agree((4, one), (5, one)) and not _sizes.shapes_agree((one,), (one, 5))
    assert _sizes.shapes_agree((one, 5), (other, 5))
    assert _sizes.surely_equal((one, 5), (other, 5))


def test_which_comparison_each_caller_gets(monkeypatch):
    monkeypatch.setattr(symbolic_shapes, "guard_or_false", lambda _: "new", raising=False)
    monkeypatch.setattr(symbolic_shapes, "guard_size_oblivious", lambda _: "old", raising=False)
    monkeypatch.setattr(_sizes, "assume", pytest.fail)
    assert _sizes.surely(True) is True and _sizes.sizes_agree(3, 3)  # plain sizes bother no tracer
    monkeypatch.setattr(_sizes, "is_dynamo_compiling", lambda: True)  # to which every comparison looks like a bool
    assert _sizes.surely(True) == "new"
    monkeypatch.delattr(symbolic_shapes, "guard_or_false")
    assert _sizes.surely(True) == "old"


def test_forward_mode_is_told_by_the_tensors_if_torch_does_not_say(monkeypatch):
    plain = torch.ones(1)
    with forward_ad.dual_level():
        assert _torch.in_forward_mode((plain,))
        monkeypatch.setattr(_torch, "_has_forward_level", False)
        assert _torch.in_forward_mode((None, plain, forward_ad.make_dual(plain, plain)))
        assert not _torch.in_forward_mode((None, plain))


@pytest.mark.parametrize(("name", "value"), [("is_compiling", lambda: True), ("missing", ["a private name"])])
def test_no_tensor_is_plain_to_a_compiler_or_if_torch_cannot_tell(monkeypatch, name, value):
    monkeypatch.setattr(_torch, name, value)
    assert not _torch.are_plain((torch.ones(1),))


@pytest.mark.parametrize(("name", "answer"), [("is_compiling", True), ("_interpreters", False)])
def test_no_transform_is_named_to_a_compiler_or_if_torch_cannot_tell(monkeypatch, name, answer):
    monkeypatch.setattr(_torch, name, lambda: answer)
    assert torch.func.grad(lambda x: x * _torch.under_transform("Grad"))(torch.tensor(1.0)) == 0


def test_asking_about_onnx_does_not_import_it(monkeypatch):
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", pytest.fail)
    monkeypatch.delitem(sys.modules, "torch.onnx")
    assert not _torch.exporting_to_onnx()
