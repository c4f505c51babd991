"""Fusion, which the NMS kernels compute as they suppress."""

import torch
from torch import Tensor

from .. import _inputs, _native
from .._clusters import MAX_VIEWS, Fused, Views
from .._formulas import Formula, from_numbers
from .._twins import fusion as twin
from .nms import integer_labels, require_detections
from .registration import define, require
from .routes import Route, route_of_indices


def fused_clusters(
    formula: Formula, boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None, views: Views | None
) -> Fused:
    """For the arguments that ``_inputs.detections`` and ``checked_views`` return."""
    view_of_box, view_count = views or (None, 1)
    route = route_of_indices(boxes, (boxes, scores, labels, view_of_box))
    if route is Route.TWIN:
        return twin.fuse(formula, boxes, scores, threshold, labels, views)
    if route is Route.VIA_CPU:
        labels = None if labels is None else labels.cpu()
        views = None if view_of_box is None else Views(view_of_box.cpu(), view_count)
        on_cpu = fused_clusters(formula, boxes.cpu(), scores.cpu(), threshold, labels, views)
        return Fused(*(part.to(boxes.device) for part in on_cpu))
    labels = integer_labels(labels)
    if route is Route.DIRECT:
        return Fused(*_native.fuse(formula, boxes, scores, threshold, labels, view_of_box, view_count))
    return Fused(*_operator(formula.name, formula.options, boxes, scores, threshold, labels, view_of_box, view_count))


def _kernel(
    name: str,
    options: list[float],
    boxes: Tensor,
    scores: Tensor,
    threshold: float,
    labels: Tensor | None,
    views: Tensor | None,
    view_count: int,
) -> tuple[Tensor, ...]:
    formula = from_numbers(name, options)
    require_detections(formula, boxes, scores, labels, views)
    require(boxes.shape[1] == 5 and 1 <= view_count <= MAX_VIEWS)
    return _native.fuse(formula, boxes, scores, threshold, labels, views, view_count)


def _fake(name: str, options: list[float], boxes: Tensor, scores: Tensor, *_: object) -> tuple[Tensor, ...]:
    count = torch.library.get_ctx().new_dynamic_size()
    fused_scores = scores.new_empty(count, dtype=_inputs.computed_type(scores))
    return boxes.new_empty((count, 5)), fused_scores, boxes.new_empty(count, dtype=torch.int64)


_operator = define(
    "fuse(str name, float[] options, Tensor boxes, Tensor scores, float threshold, Tensor? labels, Tensor? views,"
    " int view_count) -> (Tensor, Tensor, Tensor)",
    kernel=_kernel,
    fake=_fake,
)
