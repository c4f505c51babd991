"""The non-zero pairs of two sets of boxes."""

import torch
from torch import Tensor

from .. import _inputs, _native
from .._formulas import Formula, from_numbers
from .._torch import in_forward_mode
from .._twins import sets as twin
from .loss import evaluate
from .registration import define, require
from .routes import Route, route_of_indices


def nonzero_pairs(formula: Formula, a: Tensor, b: Tensor, only_best: bool = False) -> tuple[Tensor, Tensor]:
    """The indices and the values, for checked ``(..., N, width)`` and ``(..., M, width)`` boxes.

    ``only_best`` permits leaving out pairs that are the largest of neither their row nor their column.
    """
    route = route_of_indices(a, (a, b))
    if route is Route.TWIN:
        return twin.nonzero_pairs(formula, a, b)
    if route is Route.VIA_CPU:
        indices, values = nonzero_pairs(formula, a.cpu(), b.cpu(), only_best)
        return indices.to(a.device), values.to(a.device)
    first, second = _inputs.promoted(a.detach()), _inputs.promoted(b.detach())
    if route is Route.DIRECT:
        indices, values = _native.nonzero_pairs(formula, first, second, only_best)
    else:
        indices, values = _operator(formula.name, formula.options, first, second, only_best)
    differentiated = (torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)) or in_forward_mode((a, b))
    if differentiated and not formula.traits.is_boolean:
        values = evaluate(formula, *twin.paired_boxes(a, b, indices))  # the same numbers, with a derivative
    return indices, values


def _kernel(name: str, options: list[float], a: Tensor, b: Tensor, only_best: bool) -> tuple[Tensor, Tensor]:
    formula = from_numbers(name, options)
    require(a.ndim == b.ndim >= 2 and a.shape[:-2] == b.shape[:-2] and a.device == b.device)
    require((a.shape[-1], b.shape[-1]) == (formula.traits.pred_width, formula.traits.width))
    require(a.dtype == b.dtype and a.dtype in (torch.float32, torch.float64))
    return _native.nonzero_pairs(formula, a, b, only_best)


def _fake(name: str, options: list[float], a: Tensor, b: Tensor, only_best: bool) -> tuple[Tensor, Tensor]:
    count, dtype = torch.library.get_ctx().new_dynamic_size(), _native.value_type(from_numbers(name, options), a)
    return a.new_empty((a.ndim, count), dtype=torch.int64), a.new_empty(count, dtype=dtype)


_operator = define(
    "nonzero_pairs(str name, float[] options, Tensor a, Tensor b, bool only_best) -> (Tensor, Tensor)",
    kernel=_kernel,
    fake=_fake,
)
