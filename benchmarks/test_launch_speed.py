"""The Python around a GPU launch, with stand-ins for the kernels and for torch's current stream."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import pytest
import torch

from benchmarks import scenes
from rotloss import _backends, _formulas, _native
from rotloss._cuda.devices import Devices


def test_launch(measure: Callable[..., Any], monkeypatch: pytest.MonkeyPatch) -> None:
    backend = _backends.CudaBackend(Devices(lambda index: None))
    monkeypatch.setattr(backend, "kernels", SimpleNamespace(evaluate=lambda *arguments: None))
    monkeypatch.setattr(backend, "current_stream", lambda index: 0)
    monkeypatch.setattr(_backends, "CPU", backend)
    pred, target = scenes.pairs(256)
    results: dict[str, Any] = {"value": torch.empty(()), "gradients": (torch.empty_like(pred), None)}
    run = functools.partial(_native._run, _formulas.formula("giou"), (256,), pred, target, None, scale=1.0, **results)
    measure("Python around a GPU launch", "a mean loss", "rotloss", run)
