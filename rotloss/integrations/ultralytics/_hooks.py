"""Where rotloss enters Ultralytics. A release without one of these places would run as stock, so it is refused."""

import inspect
from types import FunctionType
from typing import Any

import ultralytics


def require(owner: Any, *names: str) -> None:
    """Checks that a function, or some method of a class, still uses each of these names."""
    members = (
        [member for base in owner.__mro__ for member in vars(base).values()] if inspect.isclass(owner) else [owner]
    )
    functions = filter(inspect.isfunction, members)
    used = {name for function in functions for name in inspect.unwrap(function).__code__.co_names}
    if missing := [name for name in names if name not in used]:
        raise ImportError(
            f"rotloss cannot work with Ultralytics {ultralytics.__version__}, whose {owner.__qualname__} does not use "
            f"{', '.join(missing)}. Install ultralytics==8.4.277, or a later rotloss"
        )


def rebind(function: Any, **replacements: Any) -> Any:
    """A copy of a function in which some global names mean something else. The original and its module are untouched.

    Ultralytics calls its IoU and its NMS by name from the middle of long functions, where no subclass can reach.
    """
    require(function, *replacements)
    names = function.__globals__ | replacements
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
