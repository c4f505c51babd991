"""What happens when one kernel cannot be compiled or loaded, on a GPU that has loaded others."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .devices import GPUS


def _moved(value: Any, device: torch.device | str) -> Any:
    if isinstance(value, Tensor):
        return value.to(device)
    return type(value)(_moved(x, device) for x in value) if type(value) in (tuple, list) else value


def finish_on_the_cpu(function: Callable[..., Any], arguments: tuple[Any, ...], error: Exception) -> Any:
    """Makes the call in which a kernel failed to load again, on the CPU. Later calls go to the twins."""
    first = next(x for x in arguments if isinstance(x, Tensor))
    GPUS.give_up(first.get_device(), str(error))
    return _moved(function(*_moved(arguments, "cpu")), first.device)
