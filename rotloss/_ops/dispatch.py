"""Chooses how a call reaches a kernel, and registers operators so that every part of torch can see them."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from .._backends import has_kernels
from .._torch import in_forward_mode, in_func_transform, under

_LIBRARY = torch.library.Library("rotloss", "DEF")


def needs_reference(boxes: Tensor, *others: Tensor | None) -> bool:
    """True on a device with no kernel, and where torch cannot use an operator's derivative: in forward mode, and for
    torch.func inside torch.compile or with both ``grad`` and ``functionalize``."""
    return (
        not (boxes.is_cpu or has_kernels(boxes.device))
        or in_forward_mode(boxes, *others)
        or (in_func_transform() and (is_compiling() or (under("Functionalize") and under("Grad"))))
    )


def exporting_to_onnx() -> bool:
    """Then the reference takes over, as ONNX has no operator for a kernel."""
    return "torch.onnx" in sys.modules and bool(torch.onnx.is_in_onnx_export())


def pull_back(function: Callable[..., Any], inputs: tuple[Tensor, ...], upstream: Any) -> tuple[Tensor, ...]:
    """The gradients of a plain-PyTorch function by its inputs. They have every derivative themselves."""
    gradients: tuple[Tensor, ...] = torch.func.vjp(function, *inputs)[1](upstream)
    return gradients


def require(condition: bool) -> None:
    """A traced graph can feed an operator tensors that the public functions never saw."""
    if not condition:
        raise ValueError("a rotloss operator got tensors whose shapes, types or devices do not match")


def define(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = _LIBRARY.define(schema)
    for key in ("CPU", "CUDA"):
        _LIBRARY.impl(name, kernel, key)
    torch.library.register_fake(f"rotloss::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.rotloss, name).default


def differentiable(
    operator: Any,
    setup_context: Callable[..., None],
    backward: Callable[..., Any],
    under_vmap: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Gives an operator its derivative and returns the function to call it by. vmap puts its dimension first in every
    tensor, and calls ``under_vmap`` if that is given."""
    torch.library.register_autograd(operator, backward, setup_context=setup_context, lib=_LIBRARY)

    def vmap(info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
        batched = list(arguments)
        for i, (x, dim) in enumerate(zip(arguments, in_dims, strict=True)):
            if isinstance(x, Tensor):
                batched[i] = x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)
        return (under_vmap or call)(*batched), 0

    torch.library.register_vmap(operator, vmap, lib=_LIBRARY)

    # torch.func.grad cannot use a derivative that is registered on an operator.
    methods = {"forward": lambda *x: operator(*x), "setup_context": setup_context, "backward": backward, "vmap": vmap}
    function: Any = type(
        operator.__name__.split(".")[0], (torch.autograd.Function,), {k: staticmethod(f) for k, f in methods.items()}
    )

    def call(*arguments: Any) -> Any:
        return function.apply(*arguments) if under("Grad") else operator(*arguments)

    return call
