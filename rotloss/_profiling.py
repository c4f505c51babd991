"""Names calls in torch.profiler, which cannot see into the extension."""

import functools
from collections.abc import Callable
from typing import Any, cast

from torch.compiler import is_compiling
from torch.profiler import record_function

from ._torch import is_profiling


def profiled[Function: Callable[..., Any]](name: str) -> Callable[[Function], Function]:
    """For a public function of many torch operations, which then appear under ``rotloss.<name>``."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            if is_compiling() or not is_profiling():
                return function(*arguments, **options)
            with record_function(f"rotloss.{name}"):
                return function(*arguments, **options)

        return cast(Function, call)

    return decorate
