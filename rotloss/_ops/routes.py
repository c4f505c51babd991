"""Chooses the route that a call takes. docs/engine.md has a map."""

from enum import Enum, auto

from torch import Tensor
from torch.compiler import is_compiling

from .._backends import has_kernels
from .._torch import Tensors, are_plain, exporting_to_onnx, in_forward_mode, in_func_transform, under_transform


class Route(Enum):
    DIRECT = auto()
    """Straight to the kernel, which spares a small call most of its time."""
    OPERATOR = auto()
    """To the kernel through a registered operator, which compilers, tracers, transforms and modes can see."""
    TWIN = auto()
    """Plain PyTorch."""
    VIA_CPU = auto()
    """A copy goes to the CPU's kernel. A greedy loop in PyTorch would wait for the device at every step."""


def route_of_values(first: Tensor, tensors: Tensors) -> Route:
    """For a differentiable result. ``tensors`` are all the operands, ``first`` among them."""
    if not (first.is_cpu or has_kernels(first.device)) or in_forward_mode(tensors):
        return Route.TWIN
    if are_plain(tensors):
        return Route.DIRECT
    return Route.TWIN if exporting_to_onnx() or _transforms_refuse_operators() else Route.OPERATOR


def route_of_indices(first: Tensor, tensors: Tensors) -> Route:
    """For a search, such as NMS, which has no derivative. The arguments are those of ``route_of_values``."""
    plain = are_plain(tensors)
    if not plain and exporting_to_onnx():
        return Route.TWIN
    if not (first.is_cpu or has_kernels(first.device)):
        return Route.VIA_CPU
    return Route.DIRECT if plain else Route.OPERATOR


def _transforms_refuse_operators() -> bool:
    """torch.func cannot use an operator's derivative inside torch.compile, or with both grad and functionalize."""
    return in_func_transform() and (is_compiling() or (under_transform("Functionalize") and under_transform("Grad")))
