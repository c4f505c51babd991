"""Which way a call goes. Every way gives the same numbers, so only these tests notice a call that has become slow."""

import ast
import contextlib
import functools
import graphlib
import inspect
from importlib.util import resolve_name
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from calls import inputs, labels
from cases import pairs
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import rotloss
from rotloss import _backends, _formulas, _inputs, _native, _reduction
from rotloss._cuda.devices import Devices
from rotloss._ops.routes import Route, route_of_indices, route_of_values

REFERENCES = [
    prefix + name
    for prefix in ("", "cuboid.", "sparse.")
    for name in getattr(rotloss.reference, prefix[:-1], rotloss.reference).__all__
]


@pytest.fixture
def jobs(monkeypatch):
    """A function that runs a call, and lists the jobs that it gave the CPU's back end."""
    kernels, log = _backends.CPU.kernels, []

    class Spy:
        def __getattr__(self, name):
            return functools.partial(self.launch, name)

        def launch(self, name, *arguments, **named):
            if name == "evaluate":
                _, _, pred_axis, *_, value, by_pred, by_target, _, _ = arguments
                results = zip(("value", "pred", "target"), (value, by_pred, by_target), strict=True)
                log.append(" ".join(["matrix" if pred_axis else "rows", *(k for k, x in results if x is not None)]))
            else:
                log.append(name)
            return getattr(kernels, name)(*arguments, **named)

    def jobs(call):
        log.clear()
        call()
        return log

    monkeypatch.setattr(_backends.CPU, "kernels", Spy())
    return jobs


class Watching(TorchDispatchMode):
    """Notes the operators of rotloss. Like any mode, it closes the direct route."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.seen += [operator.name()] * (operator.namespace == "rotloss")
        return operator(*arguments, **options or {})


def boxes(shape, dtype=torch.float32, grad=False):
    return (torch.rand(*shape, 5) + 1).to(dtype).requires_grad_(grad)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, Watching])
@pytest.mark.parametrize(
    ("pred", "target", "expected"),
    [
        (boxes([9], grad=True), boxes([9]), ["rows value pred"]),
        (boxes([9], grad=True), boxes([1]), ["rows value pred"]),
        (boxes([9]), boxes([9], grad=True), ["rows value pred target"]),
        (boxes([9], torch.bfloat16, grad=True), boxes([9], torch.float16), ["rows value pred"]),
        (boxes([9], torch.float16, grad=True), boxes([9]), ["rows value", "rows pred"]),
        (boxes([9], grad=True), boxes([1], grad=True), ["matrix value", "matrix target", "rows pred"]),
        (boxes([9, 1], grad=True), boxes([1, 2]), ["matrix value", "matrix pred"]),
        (boxes([3, 1]), boxes([1, 3], grad=True), ["rows value", "matrix target"]),
        (boxes([1], grad=True), boxes([3]), ["rows value", "rows pred"]),
        (boxes([9, 2], grad=True), boxes([1, 2], grad=True), ["rows value", "rows pred target"]),
    ],
)
def test_the_jobs_of_a_training_step(jobs, mode, pred, target, expected):
    def step():
        with mode():
            loss = rotloss.giou_loss(pred, target)
        loss.backward()

    assert jobs(step) == expected


def test_early_gradients_are_scaled_once_and_only_if_need_be(jobs):
    pred, target = boxes([9], grad=True), boxes([9])
    assert jobs(torch.no_grad()(lambda: rotloss.giou_loss(pred, target))) == ["rows value"]
    assert jobs(torch.no_grad()(lambda: rotloss.giou_loss(target, target, pred[:, 0]))) == ["rows value"]
    loss = 2 * rotloss.giou_loss(pred, target)
    assert jobs(lambda: loss.backward(retain_graph=True)) == ["scale"]
    assert jobs(loss.backward) == ["rows pred"]
    assert jobs(lambda: (2 * rotloss.giou_loss(target, pred)).backward()) == ["rows value pred target", "scale"]


def test_two_lists_take_the_short_cut_unless_they_are_differentiated(jobs):
    a, b = boxes([9], grad=True), boxes([9])
    assert (
        jobs(lambda: rotloss.box_iou(b, b))
        == jobs(torch.no_grad()(lambda: rotloss.box_iou(a, a)))
        == ["matrix_of_lists"]
    )
    assert jobs(lambda: rotloss.box_iou(b, b[:0])) == []
    assert jobs(lambda: rotloss.sparse.box_iou(b, b)) == ["column_chunks", "count_pairs", "list_pairs"]
    assert jobs(torch.no_grad()(lambda: rotloss.sparse.box_iou(a, a))) == ["column_chunks", "count_pairs", "list_pairs"]
    for first, second in ((a, b), (b, a)):
        assert rotloss.box_iou(first, second).requires_grad and rotloss.sparse.box_iou(first, second)[1].requires_grad


EVERY_OPERATOR = {
    "loss": lambda a, b: rotloss.giou_loss(a.requires_grad_(), b),
    "gradient": lambda a, b: rotloss.box_iou(a.requires_grad_(), b).sum().backward(),
    "polar": torch.no_grad()(lambda a, b: rotloss.polar_radii(a.requires_grad_(), 4)),
    "nms": lambda a, b: rotloss.nms(a, b[:, 0], 0.5),
    "fuse": lambda a, b: rotloss.fuse(a, b[:, 0], 0.5),
    "nonzero_pairs": rotloss.sparse.box_iou,
}


@pytest.mark.parametrize("name", EVERY_OPERATOR)
def test_a_mode_sees_an_operator_and_a_plain_call_pays_for_none(name):
    with Watching() as mode:
        EVERY_OPERATOR[name](*pairs(9))
    assert f"rotloss::{name}" in mode.seen
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], acc_events=True) as recording:
        EVERY_OPERATOR[name](*pairs(9))
    assert [event.name for event in recording.events() if event.name.startswith("rotloss::")] == []


def test_what_closes_the_direct_route():
    def routes(x):
        return route_of_values(x, (x, None)), route_of_indices(x, (x, None))

    class Subclass(torch.Tensor):
        pass

    plain, seen = torch.ones(2, 5), []
    assert routes(plain) == routes(torch.nn.Parameter(plain)) == (Route.DIRECT, Route.DIRECT)
    for other in (plain.to("meta"), plain.as_subclass(Subclass), torch._efficientzerotensor(5), plain.to_mkldnn()):
        seen.append(routes(other))
    with torch.device("cpu"):  # a function mode
        seen.append(routes(plain))
    for transform in (torch.vmap, torch.func.grad, torch.func.functionalize):
        transform(lambda x: seen.append(routes(plain)) or x.sum())(plain)
    assert set(seen) == {(Route.OPERATOR, Route.OPERATOR)}


def test_the_transforms_that_need_the_twin(monkeypatch):
    def route_under(*transforms):
        seen = []

        def function(x):
            seen.append(route_of_values(x, (x,)))
            return x.sum()

        functools.reduce(lambda inner, transform: transform(inner), transforms, function)(torch.ones(2, 5))
        return seen[0]

    assert route_under(torch.func.grad, torch.func.functionalize) is Route.TWIN
    monkeypatch.setattr("rotloss._ops.routes.is_compiling", lambda: True)
    assert route_under(torch.vmap) is Route.TWIN
    assert route_under(lambda f: lambda x: f(x.to("meta"))) is Route.OPERATOR


def test_constants_take_the_kernels_during_an_onnx_export(monkeypatch):
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: True)
    constant = boxes([9])
    assert route_of_values(constant, (constant,)) is route_of_indices(constant, (constant,)) is Route.DIRECT


def test_an_operator_computes_early_gradients_only_if_they_will_be_used(jobs):
    pred, target = boxes([9]), boxes([9])
    with Watching():
        assert jobs(lambda: rotloss.giou_loss(pred, target)) == ["rows value"]
    assert jobs(lambda: torch.func.grad(rotloss.giou_loss)(pred, target)) == ["rows value", "rows pred"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64])
def test_usual_tensors_skip_the_checks_unless_a_compiler_hides_their_sizes(monkeypatch, dtype):
    given = boxes([9], dtype)
    assert _inputs._need_no_conversion(given.to("meta"), given.to("meta"))
    monkeypatch.setattr(_inputs, "check_tensor", lambda *_: pytest.fail("checked"))
    assert rotloss.giou_loss(given, given, given[:, 0]) == 0 and rotloss.box_iou(given, given).shape == (9, 9)
    monkeypatch.setattr(_inputs, "is_dynamo_compiling", lambda: True)
    assert not _inputs._need_no_conversion(given, given)


def test_a_divisor_that_a_tracer_may_vary_stays_out_of_the_kernel():
    pred = boxes([9])
    traced = make_fx(lambda x: rotloss.giou_loss(x, x + 1), tracing_mode="symbolic")(pred)
    assert traced(pred[:0]) == 0


def test_a_divisor_that_a_compiler_may_vary_stays_out_of_the_kernel(monkeypatch):
    pred = boxes([9])
    for module in ("_reduction", "_ops.loss"):
        monkeypatch.setattr(f"rotloss.{module}.is_compiling", lambda: True)
    assert isinstance(_reduction.divisor(pred, (9,), "mean", None), torch.Tensor)
    scales = []
    monkeypatch.setattr(
        "rotloss._ops.loss._operator", lambda *x: scales.append(x[-2]) or (torch.tensor(6.0), None, None)
    )
    with Watching():
        assert rotloss.giou_loss(pred, pred, avg_factor=3) == 2
    assert scales == [1]


def test_a_sum_is_allocated_beside_its_boxes():
    assert _native._new_number(boxes([9]).to("meta")).is_meta


def test_the_workspace_that_a_gpu_gets(monkeypatch):
    def numbers(call):
        call()
        return 0 if sent[-1] is None else sent[-1].numel()

    sent, gpu = [], _backends.CudaBackend(Devices(lambda index: None))
    gpu.kernels = SimpleNamespace(evaluate=lambda *arguments: sent.append(arguments[-2]))
    gpu.current_stream = lambda index: 0
    monkeypatch.setattr(_backends, "CPU", gpu)
    few, many = boxes([256]), boxes([257])
    assert numbers(lambda: rotloss.jiou_loss(few, few)) == 0
    assert numbers(lambda: rotloss.jiou_loss(many, many)) == numbers(lambda: rotloss.jiou_loss(few, few, n=9)) == 4096
    assert numbers(lambda: rotloss.box_iou(boxes([8], grad=True), few).sum().backward()) == 0
    assert numbers(lambda: rotloss.box_iou(boxes([8], grad=True), many).sum().backward()) == 8 * 257


def test_under_the_tracer_of_older_releases(monkeypatch):
    """torch.jit.trace, which the newest torch lacks."""
    pred = boxes([9])
    monkeypatch.setattr("rotloss._torch._jit_trace", lambda: True)
    monkeypatch.setattr(torch.jit, "is_tracing", lambda: True)
    assert route_of_values(pred, (pred,)) is Route.OPERATOR
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: True)
    assert route_of_values(pred, (pred,)) is Route.TWIN
    with pytest.raises(RuntimeError, match="dynamo=True"):
        rotloss.nms(pred, pred[:, 0], 0.5)


def test_a_search_on_a_device_with_no_kernel_visits_the_cpu(monkeypatch):
    class Elsewhere(torch.Tensor):
        is_cpu = False

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    def searches(a, b, scores, classes):
        merged = [rotloss.fuse(a, scores, 0.4), rotloss.fuse(a, scores, 0.4, classes, views=classes, view_count=2)]
        return rotloss.nms(a, scores, 0.4), rotloss.nms(a, scores, 0.4, classes), merged, rotloss.sparse.box_iou(a, b)

    a, b, scores = inputs(30)
    monkeypatch.setattr("rotloss._ops.routes.has_kernels", lambda device: False)
    with Watching() as mode:
        found = searches(*(x.as_subclass(Elsewhere) for x in (a, b, scores, labels(a))))
    assert len(mode.seen) == 5
    assert_close(found, searches(a, b, scores, labels(a)))
    assert route_of_indices(a.as_subclass(Elsewhere), ()) is Route.VIA_CPU
    assert route_of_values(a.as_subclass(Elsewhere), ()) is Route.TWIN
    assert route_of_values(a, ()) is Route.DIRECT


@pytest.mark.parametrize("name", REFERENCES)
def test_the_reference_is_ordinary_code_that_runs_no_kernel(jobs, name):
    function = attrgetter(name)(rotloss.reference)
    assert inspect.getsource(function).startswith(f"def {name.rpartition('.')[2]}(")
    assert inspect.getmodule(function).__dict__ is function.__globals__
    assert inspect.signature(function) == inspect.signature(attrgetter(name)(rotloss))

    given = torch.rand(3, 7 if name.startswith("cuboid") else 5) + 1
    known = {"points": given[:, :2], "scores": given[:, 0], "iou_threshold": 0.5}
    parameters = inspect.signature(function).parameters
    arguments = [known.get(key, given) for key, x in parameters.items() if x.default is x.empty]
    assert jobs(lambda: function(*arguments)) == []
    assert "aligned" not in parameters or jobs(lambda: function(*arguments, aligned=True)) == []


def test_every_formula_is_profiled_under_a_public_name():
    for name, traits in _formulas.REGISTRY.items():
        assert callable(
            attrgetter(_formulas.public_name(_formulas.from_numbers(name, [0] * len(traits.rules))))(rotloss)
        )


def test_no_module_imports_itself_by_way_of_others():
    root = Path(rotloss.__file__).parent
    paths = {".".join(path.relative_to(root.parent).with_suffix("").parts): path for path in root.rglob("*.py")}

    def module(name):
        return name if name in paths else f"{name}.__init__" if f"{name}.__init__" in paths else None

    graph = {}
    for name, path in paths.items():
        graph[name] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                graph[name] |= {module(f"{base}.{alias.name}") or module(base) for alias in node.names}
    order = list(graphlib.TopologicalSorter(graph).static_order())  # raises if there is a cycle
    assert (
        order.index("rotloss._twins.rows") < order.index("rotloss._ops.loss") < order.index("rotloss.reference.losses")
    )
