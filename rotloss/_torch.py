"""Every private name of torch that rotloss uses. Those that torch does not document only save time or tell of a
transform, so a release that lacks one still works: calls then take the operator."""

import sys
from collections.abc import Callable
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

type Tensors = tuple[Tensor | None, ...]

_PLAIN = (Tensor, torch.nn.Parameter)

missing: list[str] = []


def _find(name: str, otherwise: Any = lambda *_: False) -> Any:
    try:
        return attrgetter(name)(torch)
    except AttributeError:
        missing.append(name)
        return otherwise


in_func_transform = _find("_C._are_functorch_transforms_active")
_interpreters = _find("_C._functorch.get_interpreter_stack")
_dispatch_modes = _find("_C._len_torch_dispatch_stack")
_function_modes = _find("_C._is_torch_function_mode_enabled")
_jit_trace = _find("_C._is_tracing")
_has_storage = _find("_C._has_storage")
_is_zero = _find("Tensor._is_zerotensor")
_has_forward_level = _find("autograd.forward_ad._current_level", None) is not None

# Older releases cannot tell, and so may always have them.
_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", lambda _: True)

_profiler: Any = torch.autograd.profiler
if not hasattr(_profiler, "_is_profiler_enabled"):
    _profiler = SimpleNamespace(_is_profiler_enabled=False)

# Builds of torch without CUDA lack this.
current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", lambda i: torch.cuda.current_stream(i).cuda_stream)


def in_forward_mode(tensors: Tensors) -> bool:
    """May a tangent be passing through these tensors?"""
    if _has_forward_level:
        return forward_ad._current_level >= 0
    return any(x is not None and forward_ad.unpack_dual(x).tangent is not None for x in tensors)


def is_profiling() -> bool:
    """Is torch.profiler recording? It reads a flag, where an event that nothing records takes microseconds."""
    return _profiler._is_profiler_enabled  # type: ignore[no-any-return]


def has_saved_tensor_hooks() -> bool:
    return _hooks(True) is not None


def under_transform(transform: str) -> bool:
    """Is torch.func's ``"Grad"`` or ``"Functionalize"`` at work, at any level?"""
    if not in_func_transform() or is_compiling():
        return False
    return any(level.key().name == transform for level in _interpreters() or ())


def are_plain(tensors: Tensors) -> bool:
    """Is each tensor's value in its memory, with nothing tracing or transforming it?"""
    if is_compiling() or missing or in_func_transform() or _dispatch_modes() or _function_modes() or _jit_trace():
        return False
    for x in tensors:
        if x is not None and (type(x) not in _PLAIN or x.is_meta or not _has_storage(x) or x.is_neg() or _is_zero(x)):
            return False
    return True


def exporting_to_onnx() -> bool:
    return "torch.onnx" in sys.modules and bool(torch.onnx.is_in_onnx_export())


def assume(comparison: bool) -> None:
    """Tells a tracer something of sizes that it cannot know. Its graph checks that when it runs."""
    torch._check(comparison)


def assert_in_graph(truth: Tensor, message: str) -> None:
    """For a check of a tensor's numbers, on which a graph cannot branch."""
    torch._assert_async(truth, message)


def constant_when_compiling[Function: Callable[..., Any]](function: Function) -> Function:
    """``torch.compiler.assume_constant_result``, without the second that it takes to import the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def bare_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """``apply`` without its Python layer, which only serves torch.func. Backward loses its own layer too."""
    if node := getattr(function, "_backward_cls", None):
        node.apply = function.backward
    apply: Callable[..., Any] = getattr(super(torch.autograd.Function, function), "apply", function.apply)
    return apply
