"""Registers kernels as operators, so that every part of torch can see them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._torch import under_transform

_LIBRARY = torch.library.Library("rotloss", "DEF")


def require(condition: bool) -> None:
    """For an operator's checks. A traced graph can feed it tensors that the public functions never saw."""
    if not condition:
        raise ValueError("a rotloss operator got tensors whose shapes, types or devices do not match")


def define(schema: str, *, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """``kernel`` computes the results. ``fake`` gives a tracer empty tensors of their shapes and types.

    Exported programs hold the schema's names, so those may not change.
    """
    name = _LIBRARY.define(schema)
    for key in ("CPU", "CUDA"):
        _LIBRARY.impl(name, kernel, key)
    torch.library.register_fake(f"rotloss::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.rotloss, name).default


def differentiable(
    operator: Any,
    *,
    setup_context: Callable[..., None],
    backward: Callable[..., Any],
    on_batch: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Gives an operator its derivative and its rule for vmap, and returns the function to call it by.

    Under vmap every tensor gets the mapped dimension as its first. Then ``on_batch`` is called, or the operator again.
    """

    def vmap(info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, int]:
        batched = list(arguments)
        for i, (x, dim) in enumerate(zip(arguments, in_dims, strict=True)):
            if isinstance(x, Tensor):
                batched[i] = x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)
        return (on_batch or call)(*batched), 0

    torch.library.register_autograd(operator, backward, setup_context=setup_context, lib=_LIBRARY)
    torch.library.register_vmap(operator, vmap, lib=_LIBRARY)

    # torch.func.grad cannot use a derivative that is registered on an operator, so it gets the same rules as a class.
    methods = {"forward": lambda *x: operator(*x), "setup_context": setup_context, "backward": backward, "vmap": vmap}
    function: Any = type(
        operator.__name__.split(".")[0], (torch.autograd.Function,), {k: staticmethod(f) for k, f in methods.items()}
    )

    def call(*arguments: Any) -> Any:
        return function.apply(*arguments) if under_transform("Grad") else operator(*arguments)

    return call


def pull_back(function: Callable[..., Any], inputs: tuple[Tensor, ...], upstream: Any) -> tuple[Tensor, ...]:
    """The gradients of a twin by its inputs. They have every derivative themselves."""
    gradients: tuple[Tensor, ...] = torch.func.vjp(function, *inputs)[1](upstream)
    return gradients
