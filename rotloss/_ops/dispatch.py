"""Chooses how a call reaches a kernel, and registers operators so that every part of torch can see them."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.compiler import is_compiling

from .._native import has_kernels
from ..reference.pair import in_forward_mode

_LIBRARY = torch.library.Library("rotloss", "DEF")
_PLAIN = (Tensor, torch.nn.Parameter)

_functorch: Any = torch._C._functorch
_in_func_transform = torch._C._are_functorch_transforms_active
_dispatch_modes = torch._C._len_torch_dispatch_stack
_function_modes = torch._C._is_torch_function_mode_enabled
_jit_trace = torch._C._get_tracing_state
_has_storage = torch._C._has_storage


def needs_reference(boxes: Tensor) -> bool:
    """True on a device with no kernel, in forward-mode differentiation, and for torch.func under torch.compile."""
    return (
        not (boxes.is_cpu or has_kernels(boxes.device))
        or in_forward_mode()
        or (_in_func_transform() and is_compiling())
    )


def is_direct(*tensors: Tensor | None) -> bool:
    """Are these real tensors, with nothing tracing or transforming them? Then a kernel can be called at once, which
    saves most of the time of a small call. Everything else goes through an operator."""
    if is_compiling() or _in_func_transform() or _dispatch_modes() or _function_modes() or _jit_trace():
        return False
    for tensor in tensors:
        if tensor is not None and (type(tensor) not in _PLAIN or tensor.is_meta or not _has_storage(tensor)):
            return False
    return True


def require(condition: bool) -> None:
    """A traced graph can feed an operator tensors that the public functions never saw."""
    if not condition:
        raise ValueError("a rotloss operator got tensors whose shapes, types or devices do not match")


def require_boxes(boxes: Tensor, *others: Tensor | None) -> None:
    require(boxes.shape[-1:] == (5,) and boxes.dtype in (torch.float32, torch.float64))
    require(all(other is None or (other.dtype, other.device) == (boxes.dtype, boxes.device) for other in others))


def _no_second_derivative(*_: Any) -> NoReturn:
    raise RuntimeError(
        "pairwise box_iou and polar_radii have no second derivative; their twins in rotloss.reference do"
    )


def define(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = _LIBRARY.define(schema)
    for key in ("CPU", "CUDA"):
        _LIBRARY.impl(name, kernel, key)
    torch.library.register_fake(f"rotloss::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.rotloss, name).default


def differentiable(
    operator: Any,
    setup_context: Callable[..., None] = lambda ctx, inputs, output: None,
    backward: Callable[..., Any] = _no_second_derivative,
    unbatched: tuple[int, ...] = (),
    under_vmap: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Gives an operator its derivative and returns the function to call it by. Its tensors must share their leading
    dimensions, except for those at the positions in ``unbatched``. vmap turns its dimension into one more of
    those, and calls ``under_vmap`` if that is given."""
    torch.library.register_autograd(operator, backward, setup_context=setup_context, lib=_LIBRARY)

    def vmap(info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
        batched = list(arguments)
        for i, (x, dim) in enumerate(zip(arguments, in_dims, strict=True)):
            if isinstance(x, Tensor) and i not in unbatched:
                batched[i] = x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)
        return (under_vmap or call)(*batched), 0

    torch.library.register_vmap(operator, vmap, lib=_LIBRARY)

    # torch.func.grad cannot use a derivative that is registered on an operator.
    methods = {"forward": lambda *x: operator(*x), "setup_context": setup_context, "backward": backward, "vmap": vmap}
    function: Any = type(
        operator.__name__.split(".")[0], (torch.autograd.Function,), {k: staticmethod(f) for k, f in methods.items()}
    )

    def call(*arguments: Any) -> Any:
        under_grad = _in_func_transform() and _functorch.peek_interpreter_stack().key() == _functorch.TransformType.Grad
        return function.apply(*arguments) if under_grad else operator(*arguments)

    return call
