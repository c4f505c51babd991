"""The kernels under torch's compiler, transforms and modes."""

import pytest
import torch
from cases import DEFAULTS, pairs, with_gradients
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import rotloss

OTHERS = {
    "jiou": lambda lib, a, b: lib.jiou(a, b),
    "pairwise": lambda lib, a, b: lib.box_iou(a, b),
    "aligned": lambda lib, a, b: lib.box_iou(a, b, aligned=True, mode="iof"),
    "polar": lambda lib, a, b: lib.polar_radii(a, 12) * lib.polar_radii(b, 12) / 100,
    "matrix": lambda lib, a, b: lib.diou_loss(a[:, None], b, reduction="none"),
    "cuboid": lambda lib, a, b: lib.cuboid.giou_loss(
        *(torch.cat([x[:, :2], x[:, 4:], x[:, 2:4], x[:, 3:]], -1) for x in (a, b))
    ),
    "weighted": lambda lib, a, b: lib.gwd_loss(a, b, a[..., 0] > 500, avg_factor=(b[..., 0] > 500).sum()),
}
CALLS = {f"{n}{o or ''}": lambda lib, a, b, n=n, o=o: getattr(lib, n)(a, b, **o) for n, o in DEFAULTS} | OTHERS
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def check_compiled(function, device, backend):
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=backend)
    for count in (9, 40, 33):
        pred, target = pairs(count, device, torch.float64)
        with torch._dynamo.config.patch(error_on_recompile=count != 9):
            assert_close(with_gradients(compiled, pred, target), with_gradients(function, pred, target))


@pytest.mark.parametrize(
    "call",
    [pytest.param(call, id=name, marks=[pytest.mark.slow] * (name != "weighted")) for name, call in CALLS.items()],
)
def test_compile_with_dynamic_shapes(call, real_device):
    check_compiled(lambda a, b: call(rotloss, a, b), real_device, "aot_eager")


@pytest.mark.slow
def test_inductor_with_a_module_and_the_converters(real_device):
    module = rotloss.JIoULoss(loss_weight=2.0)

    def step(a, b):
        b = rotloss.normalize_boxes(rotloss.box_convert(b, "opencv", "rotloss"), "le90")
        return module(a.T.contiguous().T * 1.01, b, avg_factor=a.shape[0] + 1) + rotloss.box_iou(a, b).mean()

    check_compiled(step, real_device, "inductor")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["jiou_loss", "giou_loss", "pairwise"])
def test_the_reference_compiles(name, real_device):
    compiled = torch.compile(lambda a, b: CALLS[name](rotloss.reference, a, b), fullgraph=True, backend="aot_eager")
    pred, target = pairs(9, real_device, torch.float64)
    assert_close(
        with_gradients(compiled, pred, target), with_gradients(lambda *x: CALLS[name](rotloss, *x), pred, target)
    )


def test_nms_compiles(real_device):
    boxes = torch.cat(pairs(20, real_device))
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(lambda b: b[rotloss.nms(b, b[:, 0], 0.3)], fullgraph=True, backend="aot_eager")
        assert_close(compiled(boxes), boxes[rotloss.nms(boxes, boxes[:, 0], 0.3)])


@every_call
def test_func_grad_and_vmap(call, lib, real_device):
    def total(a, b):
        return call(lib, a, b).sum()

    pred, target = pairs(12, real_device, torch.float64)
    assert_close(torch.func.grad(total, (0, 1))(pred, target), with_gradients(total, pred, target)[1:])

    stack, shared = torch.stack([pred, pred * 1.01, pred * 0.99], 1), target
    looped = [torch.stack(x) for x in zip(*(with_gradients(total, p, shared) for p in stack.unbind(1)), strict=True)]
    assert_close(torch.vmap(torch.func.grad(total), (1, None))(stack, shared), looped[1])
    outside = with_gradients(torch.vmap(total, (1, None)), stack, shared)
    assert_close(outside, (looped[0], looped[1].transpose(0, 1), looped[2].sum(0)))


def test_a_weight_gets_its_gradient_under_vmap(real_device):
    pred, target = pairs(4, real_device)
    function = torch.vmap(lambda w: rotloss.gwd_loss(pred, target, w, reduction="sum"))
    expected = rotloss.gwd_loss(pred, target, reduction="none").expand(2, 4)
    assert_close(with_gradients(function, torch.ones(2, 4, device=real_device))[1], expected)


@every_call
def test_forward_mode_and_functionalize(call, real_device):
    def total(a, b):
        return call(rotloss, a, b).sum()

    pred, target = pairs(3, real_device, torch.float64)
    value, *grads = with_gradients(total, pred, target)
    assert_close(torch.func.jacfwd(total, (0, 1))(pred, target), grads)
    assert_close(torch.func.functionalize(total)(pred, target), value)


def test_an_exported_mean_of_no_rows_is_zero(real_device):
    pred, target = pairs(5, real_device)
    rows = {0: torch.export.Dim("rows")}
    exported = torch.export.export(rotloss.JIoULoss(), (pred, target), dynamic_shapes=(rows, rows)).module()
    assert_close(exported(pred[:3], target[:3]), rotloss.jiou_loss(pred[:3], target[:3]))
    assert exported(pred[:0], target[:0]) == 0


def test_nested_and_compiled_transforms(real_device):
    pred, target = pairs(5, real_device, torch.float64)
    grad = with_gradients(rotloss.kld_loss, pred, target)[1]
    assert_close(
        torch.compile(torch.func.grad(rotloss.kld_loss), backend="aot_eager", fullgraph=True)(pred, target), grad
    )
    hessian = torch.func.jacrev(torch.func.grad(rotloss.kld_loss))(pred, target)
    assert_close(hessian, torch.func.hessian(rotloss.reference.kld_loss)(pred, target))


@every_call
def test_modes_tracing_and_checkpointing(call, real_device):
    def function(a, b):
        return call(rotloss, a, b)

    pred, target = pairs(6, real_device)
    expected = with_gradients(function, pred, target)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            value = function(pred.clone().requires_grad_(), target)
        assert not value.requires_grad
        assert_close(value, expected[0])
    assert function(pred.to("meta"), target.to("meta")).shape == expected[0].shape
    assert_close(with_gradients(make_fx(function)(target + 1, pred), pred, target), expected)
    assert_close(with_gradients(lambda *x: checkpoint(function, *x, use_reentrant=False), pred, target), expected)


@pytest.mark.parametrize("name", ["loss", "polar", "polar_gradient", "matrix", "gradient", "nms", "fuse"])
def test_opcheck(name, real_device):
    a, b = pairs(6, real_device)
    a_grad, b_grad = a.clone().requires_grad_(), b.clone().requires_grad_()
    arguments = {
        "loss": ("jiou", [1.0, 0.0, 0.0], a_grad, b_grad, b[:, 0] / 1000, 0.5, 2),
        "polar": (a_grad, 3),
        "polar_gradient": (a, 3, b[:, :3]),
        "matrix": ("overlap", [0.0], a_grad[:, None], b_grad[None], None, None, 0),
        "gradient": ("giou", [], a[:, None], b[None], None, a.new_ones(6, 6), 1.0, True, False),
        "nms": ("overlap", [0.0], a, b[:, 0], 0.5, None),
        "fuse": ("overlap", [0.0], a, b[:, 0], 0.5, None, (b[:, 1] > b[:, 1].median()).long(), 2),
    }[name]
    results = torch.library.opcheck(getattr(torch.ops.rotloss, name.replace("matrix", "loss")).default, arguments)
    assert set(results.values()) == {"SUCCESS"}


def test_operators_refuse_mismatched_tensors():
    pred, target = pairs(6)
    with pytest.raises(ValueError, match="do not match"):
        make_fx(lambda a, b: rotloss.jiou_loss(a, b))(pred, target)(pred, target[:2])
