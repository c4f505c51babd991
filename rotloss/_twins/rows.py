"""The rules that all formulas share: weights, pairs that are not used, and non-finite boxes."""

from collections.abc import Callable

import torch
from torch import Tensor

from .. import _inputs
from .._formulas import REGISTRY, Formula
from . import ellipse, exact, gaussian, prisms, smooth_l1
from .pair import spoiled

# A formula's twin is the function of its name in one of these modules.
TWINS: dict[str, Callable[..., Tensor]] = {
    name: getattr(module, name)
    for module in (ellipse, exact, gaussian, prisms, smooth_l1)
    for name in REGISTRY
    if hasattr(module, name)
}


def weighted_rows(formula: Formula, pred: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """What is not finite, or has no weight, stays out of the formula, where it would spoil other pairs' gradients."""
    given = [_inputs.promoted(pred), _inputs.promoted(target)]
    bad_pred, bad_target = (~x.isfinite().all(-1, keepdim=True) for x in given)
    pred, target, bad = torch.where(bad_pred, 1, given[0]), torch.where(bad_target, 1, given[1]), bad_pred | bad_target
    per_column = formula.name == "smooth_l1"
    if weight is None:
        value = TWINS[formula.name](pred, target, **formula.named_options())
        if value.dtype == torch.bool:
            return value & ~bad.squeeze(-1)
        return spoiled(value.sum(-1) if per_column else value, bad.squeeze(-1), *given)

    weight = _inputs.promoted(weight)
    if weight.ndim < pred.ndim:
        weight = weight.unsqueeze(-1)
    elif not per_column:
        weight = weight.mean(-1, keepdim=True)
    given.append(weight)
    used = (weight != 0).any(-1, keepdim=True)
    live = ~bad if weight.requires_grad else used  # a weight of 0 has a gradient of its own, the pair's loss
    bad = used & (bad | weight.isnan().any(-1, keepdim=True))
    weight = torch.where(live & ~bad, weight, 0)
    pred, target = torch.where(live, pred, 1), torch.where(live, target, 1)
    value = TWINS[formula.name](pred, target, **formula.named_options())
    value = value if per_column else value.unsqueeze(-1)
    if not weight.requires_grad:
        value = torch.where(weight == 0, 0, value)  # stops an infinite upstream gradient
    return spoiled((value * weight).sum(-1), bad.squeeze(-1), *given)
