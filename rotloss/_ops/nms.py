"""Non-maximum suppression."""

import torch
from torch import Tensor

from .. import _native
from .dispatch import define, is_direct, require, require_boxes


def keep(boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None) -> Tensor:
    if not (boxes.is_cpu or _native.has_kernels(boxes.device)):
        # A greedy loop in PyTorch would wait for the device once for each kept box.
        return keep(boxes.cpu(), scores.cpu(), threshold, None if labels is None else labels.cpu()).to(boxes.device)
    return (_native.nms if is_direct(boxes, scores, labels) else _operator)(boxes, scores, threshold, labels)


def _kernel(boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None) -> Tensor:
    require_boxes(boxes)
    require(boxes.ndim == 2 and (labels is None or labels.dtype == torch.int64))
    require(all(x is None or (x.shape, x.device) == (boxes.shape[:1], boxes.device) for x in (scores, labels)))
    return _native.nms(boxes, scores, threshold, labels).clone()  # an operator may not return a view


def _fake(boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


_operator = define("nms(Tensor boxes, Tensor scores, float threshold, Tensor? labels) -> Tensor", _kernel, _fake)
