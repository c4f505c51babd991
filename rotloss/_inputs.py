"""The rules for tensor arguments, which the kernels and their twins share."""

from typing import Any

import torch
from torch import Tensor, float32, float64, strided
from torch.compiler import is_dynamo_compiling

from . import _options
from ._layout import pair_shape
from ._sizes import shapes_agree, sizes_agree, surely, surely_equal

_COLUMNS = {2: "(x, y)", 4: "(left, top, right, bottom)", 5: "(cx, cy, w, h, angle)", 7: "(x, y, z, dx, dy, dz, yaw)"}
_ELSEWHERE = {(5, 7): "; 3D boxes go to rotloss.cuboid", (7, 5): "; 2D boxes go to rotloss itself, not rotloss.cuboid"}
FOOTPRINT = (0, 1, 3, 4, 6)  # the columns of a cuboid that make its box from above
STORED = (float32, torch.float16, torch.bfloat16)  # what a float32 kernel reads in place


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
    return (
        boxes.format.name
        if type(boxes) is not Tensor and hasattr(boxes, "canvas_size") and hasattr(boxes, "format")
        else None
    )


def check_boxes(name: str, boxes: Any, like: Tensor | None = None, width: int = 5) -> None:
    check_tensor(name, boxes, like)
    if torchvision_format(boxes):
        raise TypeError(
            f"{name} must be (cx, cy, w, h, radians), got torchvision's BoundingBoxes; "
            f"pass box_convert({name}, 'torchvision', 'rotloss')"
        )
    if boxes.dtype == torch.bool:
        raise TypeError(f"{name} must hold floating-point or integer numbers, got torch.bool")
    if boxes.ndim == 0 or boxes.shape[-1] != width:
        hint = _ELSEWHERE.get((width, int(boxes.shape[-1])), "") if boxes.ndim else ""
        raise ValueError(f"{name} must have shape (..., {width}) for {_COLUMNS[width]}, got {tuple(boxes.shape)}{hint}")


def computed_type(boxes: Tensor) -> torch.dtype:
    return float64 if boxes.dtype is float64 else float32


def promoted(tensor: Tensor) -> Tensor:
    """In the type that it is computed in."""
    return tensor if tensor.dtype == float32 or tensor.dtype == float64 else tensor.float()


def _readable(tensor: Tensor, double: bool) -> Tensor:
    """In a type that the kernels read in place."""
    return tensor.double() if double else tensor if tensor.dtype in STORED else tensor.float()


def _two_sets(a: Tensor, b: Tensor, names: tuple[str, str], widths: tuple[int, int]) -> tuple[Tensor, Tensor]:
    check_boxes(names[0], a, None, widths[0])
    check_boxes(names[1], b, a, widths[1])
    double = a.dtype == float64 or b.dtype == float64
    return _readable(a, double), _readable(b, double)


def _expands_to(shape: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    return all(surely(n == 1) or sizes_agree(n, m) for n, m in zip(shape, whole, strict=True))


def _one_rank(a: Tensor, b: Tensor, own_dims: int, names: tuple[str, str]) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    """Both with one rank, and the shape to which all but their last ``own_dims`` dimensions broadcast."""
    padded_a = a[(None,) * (b.ndim - a.ndim)] if a.ndim < b.ndim else a
    padded_b = b[(None,) * (a.ndim - b.ndim)] if b.ndim < a.ndim else b
    shape = pair_shape(padded_a, padded_b, own_dims)
    if not _expands_to(padded_b.shape[:-own_dims], shape):
        raise ValueError(
            f"the leading dimensions of {names[0]} and {names[1]} must broadcast, "
            f"got shapes {tuple(a.shape)} and {tuple(b.shape)}"
        )
    return padded_a, padded_b, shape


def _need_no_conversion(a: Tensor, b: Tensor) -> bool:
    """Lets the usual call skip the checks, which are much of its time if it is small. Their sizes are plain ints."""
    return (
        type(a) is type(b) is Tensor
        and ((a.dtype in STORED and b.dtype in STORED) or a.dtype is b.dtype is float64)
        and a.layout is b.layout is strided
        and ((a.is_cpu and b.is_cpu) or a.device == b.device)
        and not is_dynamo_compiling()
    )


def operands(
    pred: Tensor, target: Tensor, weight: Tensor | None, names: tuple[str, str], width: int
) -> tuple[Tensor, Tensor, Tensor | None, tuple[int, ...]]:
    """Boxes of one rank, the weight expanded to each pair or to each of its numbers, and the pairs' shape."""
    given = pred, target
    if _need_no_conversion(pred, target) and (sizes := pred.shape) == target.shape and sizes and sizes[-1] == width:
        shape: tuple[int, ...] = sizes[:-1]
    else:
        pred, target, shape = _one_rank(*_two_sets(pred, target, names, (width, width)), 1, names)
    if weight is not None and not (_need_no_conversion(weight, pred) and weight.shape in (shape, (*shape, width))):
        check_tensor("weight", weight, pred)
        weight = _expanded_weight(_readable(weight, pred.dtype == float64), given, shape, width)
    return pred, target, weight, shape


def _expanded_weight(weight: Tensor, boxes: tuple[Tensor, Tensor], shape: tuple[int, ...], width: int) -> Tensor:
    """With the boxes' rank, a weight's last dimension is their columns and the others broadcast. A lower rank has no
    columns, and must match exactly: (N, 1) could mean a column or an image, and would work whenever two sizes met."""
    if weight.ndim == len(shape) + 1:
        if weight.shape[-1] in (1, width) and _expands_to(weight.shape[:-1], shape):
            return weight.squeeze(-1).expand(shape) if weight.shape[-1] == 1 else weight.expand(*shape, width)
    else:
        lowest_rank = min(boxes[0].ndim, boxes[1].ndim)
        choices = [(), shape, *(x.shape[:-1] for x in boxes if x.ndim == lowest_rank)]
        # A tracer must not be told to assume one choice while another is sure.
        if any(surely_equal(weight.shape, x) for x in choices) or any(shapes_agree(weight.shape, x) for x in choices):
            return weight.expand(shape)
    raise ValueError(
        f"weight must have shape {tuple(shape)} or {(*shape, width)}, got {tuple(weight.shape)}. To broadcast it, give "
        f"it the boxes' {len(shape) + 1} dimensions, the last of size 1 or {width}"
    )


def pairwise(
    a: Tensor, b: Tensor, names: tuple[str, str] = ("a", "b"), widths: tuple[int, int] = (5, 5), can_align: bool = True
) -> tuple[Tensor, Tensor]:
    """``(..., N, width)`` and ``(..., M, width)`` with the same leading dimensions."""
    if _need_no_conversion(a, b) and a.ndim == b.ndim == 2 and (a.shape[1], b.shape[1]) == widths:
        return a, b
    a, b = _two_sets(a, b, names, widths)
    for name, x in zip(names, (a, b), strict=True):
        if x.ndim < 2:
            unless = " unless aligned=True" if can_align and name in ("a", "b") else ""
            raise ValueError(f"{name} must have shape (..., N, {x.shape[-1]}){unless}, got {tuple(x.shape)}")
    a, b, lead = _one_rank(a, b, 2, names)
    return a.expand(*lead, -1, -1), b.expand(*lead, -1, -1)


def detections(
    boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None, width: int = 5
) -> tuple[Tensor, Tensor, float, Tensor | None]:
    """The arguments of NMS, detached."""
    check_boxes("boxes", boxes, None, width)
    if boxes.ndim != 2:
        raise ValueError(f"boxes must have shape (N, {width}), got {tuple(boxes.shape)}")
    check_column("scores", scores, boxes)
    threshold = _options.share("iou_threshold", iou_threshold)
    if labels is not None:
        check_column("labels", labels, boxes)
    return promoted(boxes.detach()), scores.detach(), threshold, labels


def check_column(name: str, column: Tensor, boxes: Tensor) -> None:
    check_tensor(name, column, boxes)
    if column.ndim != 1 or not sizes_agree(column.shape[0], boxes.shape[0]):
        raise ValueError(f"{name} must have shape ({boxes.shape[0]},), one for each box, got {tuple(column.shape)}")
