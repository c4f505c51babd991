"""torch.profiler shows each call by its public name."""

import pytest
import torch
from calls import CALLS, inputs
from torch.profiler import ProfilerActivity, profile

import rotloss


def events_of(function):
    with profile(activities=[ProfilerActivity.CPU], acc_events=True) as recording:
        function()
    return [event for event in recording.events() if event.name.startswith("rotloss.")]


def names_of(function):
    return [event.name.removeprefix("rotloss.") for event in events_of(function)]


@pytest.mark.parametrize("name", [name for name in CALLS if name != "cuboid.footprint"])  # which is one indexing
def test_each_call_has_its_name(name):
    tensors = inputs(9)
    outermost = [event for event in events_of(lambda: CALLS[name](*tensors)) if event.cpu_parent is None]
    assert {event.name for event in outermost} == {f"rotloss.{name}"}


def test_backward_passes_and_scan_have_names():
    a, b, scores = inputs(9)
    a.requires_grad_()
    assert names_of(lambda: (2 * rotloss.diou_loss(a, b)).backward()) == ["diou_loss", "diou_loss backward"]
    assert names_of(lambda: rotloss.box_iou(a, b).sum().backward()) == ["box_iou", "box_iou backward"]
    assert names_of(lambda: rotloss.polar_radii(a).sum().backward()) == ["polar_radii", "polar_radii backward"]
    assert names_of(lambda: rotloss.scan(lambda _: [(b, scores, scores * 0)], torch.ones(1, 9, 9))) == ["scan", "fuse"]


def test_nothing_is_recorded_while_the_profiler_is_off(monkeypatch):
    def refuse(*_):
        pytest.fail("a call paid for a name")

    monkeypatch.setattr(torch.profiler.record_function, "__enter__", refuse)
    for call in CALLS.values():
        call(*inputs(9))


def test_a_compiler_is_given_no_event_to_trace(monkeypatch):
    monkeypatch.setattr("rotloss._profiling.is_compiling", lambda: True)
    assert names_of(lambda: rotloss.normalize_boxes(torch.ones(5), "oc")) == []
