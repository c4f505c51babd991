"""Non-maximum suppression."""

import torch
from torch import Tensor

from .. import _native
from .._backends import has_kernels
from .._formulas import REGISTRY, Formula
from .._torch import is_direct
from ..reference.sets import keep_in_a_graph
from .dispatch import define, exporting_to_onnx, require


def keep(formula: Formula, boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None) -> Tensor:
    direct = is_direct(boxes, scores, labels)
    if not direct and exporting_to_onnx():
        return keep_in_a_graph(formula, boxes, scores, threshold, labels)
    if not (boxes.is_cpu or has_kernels(boxes.device)):
        # A greedy loop in PyTorch would wait for the device once for each kept box.
        labels = None if labels is None else labels.cpu()
        return keep(formula, boxes.cpu(), scores.cpu(), threshold, labels).to(boxes.device)
    if labels is not None:
        # Detectors often carry the class in a column of their floating-point output.
        labels = (labels.unique(return_inverse=True)[1] if labels.is_floating_point() else labels).long()
    if direct:
        return _native.nms(formula, boxes, scores, threshold, labels)
    kept: Tensor = _operator(*formula, boxes, scores, threshold, labels)
    return kept


def _kernel(
    name: str, options: list[float], boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None
) -> Tensor:
    require(REGISTRY[name].suppresses and boxes.shape[1:] == (REGISTRY[name].width,))
    require(boxes.dtype in (torch.float32, torch.float64) and (labels is None or labels.dtype == torch.int64))
    require(all(x is None or (x.shape, x.device) == (boxes.shape[:1], boxes.device) for x in (scores, labels)))
    kept = _native.nms((name, tuple(options)), boxes, scores, threshold, labels)
    return kept.clone()  # an operator may not return a view


def _fake(name: str, options: list[float], boxes: Tensor, *_: object) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


_operator = define(
    "nms(str name, float[] options, Tensor boxes, Tensor scores, float threshold, Tensor? labels) -> Tensor",
    _kernel,
    _fake,
)
