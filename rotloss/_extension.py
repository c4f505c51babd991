"""The compiled module."""

import importlib
from pathlib import Path
from typing import Any

try:
    C: Any = importlib.import_module("rotloss._C")
except ModuleNotFoundError as error:
    raise ImportError(
        f"rotloss was imported from {Path(__file__).parent}, which has no compiled extension. If that is a source "
        "checkout, it hides any installed copy: start Python in another folder, or build it with `pip install -e .`."
    ) from error
