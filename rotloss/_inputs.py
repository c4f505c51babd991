"""The rules for tensor arguments, which the kernels and the reference share."""

from typing import Any

import torch
from torch import Tensor, float32, float64, strided

from . import _options


def check_tensor(name: str, value: Any, like: Tensor | None = None) -> None:
    """``value`` must be a dense real tensor, on the device of ``like`` if that is given."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(value).__name__}")
    if value.dtype.is_complex or value.layout != strided:
        raise TypeError(f"{name} must be a dense tensor of real numbers, got {value.dtype} in layout {value.layout}")
    if like is not None and value.device != like.device:
        raise ValueError(f"{name} must be on the same device as the other boxes, {like.device}, got {value.device}")


def torchvision_format(boxes: Any) -> str | None:
    """The name of the format that a ``tv_tensors.BoundingBoxes`` carries. None for anything else."""
    return boxes.format.name if type(boxes) is not Tensor and hasattr(boxes, "canvas_size") else None


def check_boxes(name: str, boxes: Any, like: Tensor | None = None) -> None:
    check_tensor(name, boxes, like)
    if torchvision_format(boxes):
        raise TypeError(
            f"{name} must be (cx, cy, w, h, radians), got torchvision's BoundingBoxes; "
            f"pass box_convert({name}, 'torchvision', 'rotloss')"
        )
    if boxes.dtype == torch.bool:
        raise TypeError(f"{name} must hold floating-point or integer numbers, got torch.bool")
    if boxes.ndim == 0 or boxes.shape[-1] != 5:
        raise ValueError(f"{name} must have shape (..., 5) for (cx, cy, w, h, angle), got {tuple(boxes.shape)}")


def promoted(tensor: Tensor) -> Tensor:
    """In the type that it is computed in."""
    return tensor if tensor.dtype == float32 or tensor.dtype == float64 else tensor.float()


def _two_sets(a: Tensor, b: Tensor, names: tuple[str, str]) -> tuple[Tensor, Tensor]:
    check_boxes(names[0], a)
    check_boxes(names[1], b, a)
    if a.dtype == float64 or b.dtype == float64:
        return a.double(), b.double()
    return promoted(a), promoted(b)


def _fits(shape: tuple[int, ...], into: tuple[int, ...]) -> bool:
    return len(shape) <= len(into) and all(n == 1 or n == m for n, m in zip(shape[::-1], into[::-1], strict=False))


def _broadcast(a: Tensor, b: Tensor, own_dims: int, names: tuple[str, str]) -> tuple[Tensor, Tensor]:
    """Expands all but the last ``own_dims`` dimensions to a common shape."""
    lead_a, lead_b = tuple(a.shape[:-own_dims]), tuple(b.shape[:-own_dims])
    if lead_a == lead_b:
        return a, b
    padded_a, padded_b = (1,) * (b.ndim - a.ndim) + lead_a, (1,) * (a.ndim - b.ndim) + lead_b
    lead = tuple(m if n == 1 else n for n, m in zip(padded_a, padded_b, strict=True))
    if not _fits(lead_b, lead):
        raise ValueError(
            f"the leading dimensions of {names[0]} and {names[1]} must broadcast, "
            f"got shapes {tuple(a.shape)} and {tuple(b.shape)}"
        )
    return a.expand(*lead, *a.shape[-own_dims:]), b.expand(*lead, *b.shape[-own_dims:])


def _are_usual(a: Tensor, b: Tensor) -> bool:
    """Two float32 tensors on one device, told in as few steps as possible: checks are much of a small call's time."""
    return (
        type(a) is type(b) is Tensor
        and a.dtype is b.dtype is float32
        and a.layout is b.layout is strided
        and ((a.is_cpu and b.is_cpu) or a.device == b.device)
    )


def aligned(a: Tensor, b: Tensor, names: tuple[str, str]) -> tuple[Tensor, Tensor]:
    """Two tensors of boxes with one shape and one type."""
    if _are_usual(a, b) and (shape := a.shape) == b.shape and len(shape) > 0 and shape[-1] == 5:
        return a, b
    return _broadcast(*_two_sets(a, b, names), 1, names)


def pairwise(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """``(..., N, 5)`` and ``(..., M, 5)`` with the same leading dimensions and type."""
    if _are_usual(a, b) and a.ndim == b.ndim == 2 and a.shape[1] == b.shape[1] == 5:
        return a, b
    a, b = _two_sets(a, b, ("a", "b"))
    for name, boxes in (("a", a), ("b", b)):
        if boxes.ndim < 2:
            raise ValueError(f"{name} must have shape (..., N, 5) unless aligned=True, got {tuple(boxes.shape)}")
    return _broadcast(a, b, 2, ("a", "b"))


def weights(weight: Tensor, pred: Tensor) -> Tensor:
    """A weight for each row of ``pred``, or for each of its numbers, in its type."""
    if _are_usual(weight, pred) and (weight.shape == pred.shape[:-1] or weight.shape == pred.shape):
        return weight
    check_tensor("weight", weight, pred)
    if weight.dtype != pred.dtype:
        weight = weight.to(pred.dtype)
    given = tuple(weight.shape)
    if weight.ndim == pred.ndim and given[-1] == 1:
        weight = weight.squeeze(-1)
    shape = tuple(pred.shape if weight.ndim == pred.ndim else pred.shape[:-1])
    if tuple(weight.shape) == shape:
        return weight
    if not _fits(tuple(weight.shape), shape):
        raise ValueError(f"weight must have shape {tuple(pred.shape[:-1])} or {tuple(pred.shape)}, got {given}")
    return weight.expand(shape)


def detections(
    boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None
) -> tuple[Tensor, Tensor, float, Tensor | None]:
    """The arguments of NMS, detached, with int64 labels."""
    check_boxes("boxes", boxes)
    if boxes.ndim != 2:
        raise ValueError(f"boxes must have shape (N, 5), got {tuple(boxes.shape)}")
    _check_column("scores", scores, boxes)
    threshold = _options.number("iou_threshold", iou_threshold)
    if threshold > 1:
        raise ValueError(f"iou_threshold must be from 0 to 1, got {iou_threshold!r}")
    if labels is not None:
        _check_column("labels", labels, boxes)
        # Detectors often carry the class in a column of their floating-point output.
        labels = (labels.unique(return_inverse=True)[1] if labels.is_floating_point() else labels).long()
    return promoted(boxes.detach()), scores.detach(), threshold, labels


def _check_column(name: str, column: Tensor, boxes: Tensor) -> None:
    check_tensor(name, column, boxes)
    if column.ndim != 1 or column.shape[0] != boxes.shape[0]:
        raise ValueError(f"{name} must have shape ({boxes.shape[0]},), one for each box, got {tuple(column.shape)}")
