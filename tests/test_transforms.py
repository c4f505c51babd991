"""Every two of torch's transforms and modes, one inside the other, against the reference."""

import contextlib
import itertools

import pytest
import torch
from cases import pairs, with_gradients
from torch import func
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import rotloss

TARGET = pairs(2, dtype=torch.float64)[1]
WEIGHT = torch.tensor([0.5, 2], dtype=torch.float64)
CALLS = {
    "mean": lambda lib, x: lib.jiou_loss(x, TARGET, WEIGHT),
    "rows": lambda lib, x: lib.giou_loss(TARGET, x, reduction="none"),
    "matrix": lambda lib, x: lib.box_iou(x, TARGET.repeat(4, 1)),
    "weight": lambda lib, x: lib.gwd_loss(x, TARGET, x[:, 2] / 50, reduction="sum"),
    "polar": lambda lib, x: lib.polar_radii(x, 3),
}


def ramp(like):
    return torch.linspace(0.5, 1.5, like.numel(), dtype=like.dtype).view(like.shape)


def backward(f, x):
    x = x if x.requires_grad else x.clone().requires_grad_()
    y = f(x)
    return torch.autograd.grad(y, x, ramp(y), create_graph=True)[0]


def dual(f, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, ramp(x)))).tangent


def vjp(f, x):
    y, back = func.vjp(f, x)
    return back(ramp(y))[0]


def jvp_of_its_vjp(f, x):
    y, back = func.vjp(f, x)
    return func.jvp(back, (y,), (ramp(y),))[1][0]


def counted(f, x):
    with FlopCounterMode(display=False):
        return f(x)


def offloaded(f, x):
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        return f(x)


# Each makes a function of the boxes from another.
TRANSFORMS = {
    "grad": lambda f, x: func.grad(lambda x: f(x).square().sum())(x),
    "vjp": vjp,
    "jacrev": lambda f, x: func.jacrev(f)(x),
    "jvp": lambda f, x: func.jvp(f, (x,), (ramp(x),))[1],
    "jacfwd": lambda f, x: func.jacfwd(f)(x),
    "jvp of vjp": jvp_of_its_vjp,
    "vmap": lambda f, x: func.vmap(f, 1)(torch.stack([x, x * 1.001], 1)),
    "functionalize": lambda f, x: func.functionalize(f)(x),
    "backward": backward,
    "dual": dual,
    "checkpoint": lambda f, x: checkpoint(f, x, use_reentrant=False),
    "mode": counted,
    "hooks": offloaded,
}


def stand_in(x):
    """Plain torch, to tell which pairs torch itself refuses."""
    return (x.sin() * x.roll(1, -1)).sum(-1)


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(TRANSFORMS, repeat=2)))
def test_pairs_of_transforms(outer, inner):
    def apply(f):
        return TRANSFORMS[outer](lambda x: TRANSFORMS[inner](f, x), pairs(2, dtype=torch.float64)[0])

    try:
        apply(stand_in)
    except (RuntimeError, AssertionError) as refusal:
        with pytest.raises(type(refusal)):
            apply(lambda x: CALLS["mean"](rotloss, x))
        return
    for name, call in CALLS.items():
        ours, twin = (apply(lambda x, lib=lib, call=call: call(lib, x)) for lib in (rotloss, rotloss.reference))
        assert_close(ours, twin, msg=lambda text, name=name: f"{name}: {text}")


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_references_own_higher_derivatives(call):
    def total(x):
        return call(rotloss.reference, x).sum()

    x = pairs(2, dtype=torch.float64)[0]
    step = 1e-5 * torch.eye(10, dtype=x.dtype).view(10, 2, 5)
    expected = torch.stack([func.grad(total)(x + d) - func.grad(total)(x - d) for d in step]).view(2, 5, 2, 5) / 2e-5
    for outer, inner in itertools.product((func.jacfwd, func.jacrev), repeat=2):
        assert_close(outer(inner(total))(x), expected, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("in_mode", ["forward", "backward"])
def test_a_checkpoint_with_a_mode_in_one_pass(call, in_mode):
    def function(x):
        return call(rotloss, x * 1.01).sin()

    def mode(name):
        return FlopCounterMode(display=False) if name == in_mode else contextlib.nullcontext()

    x = pairs(2, dtype=torch.float64)[0].requires_grad_()
    with mode("forward"):
        total = checkpoint(function, x, use_reentrant=False).sum()
    with mode("backward"):
        total.backward()
    assert_close(x.grad, with_gradients(function, x)[1])


def test_early_gradients_pass_through_the_hooks():
    pred, target = pairs(7)
    stored = []

    def pack(tensor):
        stored.append(tensor.T.contiguous())
        return len(stored) - 1

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda i: stored[i].T):
        loss = rotloss.kld_loss(pred.requires_grad_(), target)
    expected = with_gradients(rotloss.kld_loss, pred, target)[1]
    assert len(stored) == 3
    assert torch.equal(stored[2].T, expected)
    assert torch.equal(torch.autograd.grad(loss, pred, torch.tensor(2.0))[0], 2 * expected)


def test_early_gradients_that_come_back_from_a_hook_as_slices():
    pred, target = pairs(7)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: torch.cat([x, x], 1), lambda x: x[:, :5]):
        loss = rotloss.kld_loss(pred.requires_grad_(), target)
    assert_close(torch.autograd.grad(2 * loss, pred)[0], 2 * with_gradients(rotloss.kld_loss, pred, target)[1])
