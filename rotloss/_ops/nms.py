"""Non-maximum suppression."""

import torch
from torch import Tensor

from .. import _native
from .._formulas import Formula, from_numbers
from .._twins.sets import suppress
from .registration import define, require
from .routes import Route, route_of_indices


def kept_rows(formula: Formula, boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None) -> Tensor:
    """For the arguments that ``_inputs.detections`` returns."""
    route = route_of_indices(boxes, (boxes, scores, labels))
    if route is Route.DIRECT:
        return _native.nms(formula, boxes, scores, threshold, integer_labels(labels))
    if route is Route.TWIN:
        return suppress(formula, boxes, scores, threshold, labels).keep
    if route is Route.VIA_CPU:
        labels = None if labels is None else labels.cpu()
        return kept_rows(formula, boxes.cpu(), scores.cpu(), threshold, labels).to(boxes.device)
    keep: Tensor = _operator(formula.name, formula.options, boxes, scores, threshold, integer_labels(labels))
    return keep


def integer_labels(labels: Tensor | None) -> Tensor | None:
    """Detectors often carry the class in a column of their floating-point output."""
    if labels is None:
        return None
    numbers: Tensor = labels.unique(return_inverse=True)[1] if labels.is_floating_point() else labels
    return numbers.long()


def require_detections(formula: Formula, boxes: Tensor, scores: Tensor, *integer_columns: Tensor | None) -> None:
    """The checks of an operator that suppresses."""
    require(formula.traits.can_suppress and boxes.shape[1:] == (formula.traits.width,))
    require(boxes.dtype in (torch.float32, torch.float64))
    require(all(x is None or x.dtype == torch.int64 for x in integer_columns))
    columns = scores, *integer_columns
    require(all(x is None or (x.shape, x.device) == (boxes.shape[:1], boxes.device) for x in columns))


def _kernel(
    name: str, options: list[float], boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None
) -> Tensor:
    formula = from_numbers(name, options)
    require_detections(formula, boxes, scores, labels)
    return _native.nms(formula, boxes, scores, threshold, labels)


def _fake(name: str, options: list[float], boxes: Tensor, *_: object) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


_operator = define(
    "nms(str name, float[] options, Tensor boxes, Tensor scores, float threshold, Tensor? labels) -> Tensor",
    kernel=_kernel,
    fake=_fake,
)
