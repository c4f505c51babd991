"""The only module that talks to the extension. It allocates outputs and hands over addresses, so it takes real
tensors whose shapes, types and devices have been checked."""

import functools
import importlib
import math
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, float32

try:
    _C: Any = importlib.import_module("rotloss._C")
except ModuleNotFoundError as error:
    raise ImportError(
        f"rotloss was imported from {Path(__file__).parent}, which has no compiled extension. If that is a source "
        "checkout, it hides any installed copy: start Python in another folder, or build it with `pip install -e .`."
    ) from error


class Backends(NamedTuple):
    """What this installation runs on."""

    cpu: str
    """The instruction set in use."""
    instruction_sets: tuple[str, ...]
    """Those that this processor can run, best first."""
    cuda_version: str | None
    """The version of nvcc that compiled the CUDA kernels, or None if they were not built."""
    cuda: bool
    """Do the CUDA kernels run on the current GPU?"""


def backends() -> Backends:
    """Reports the back ends and the instruction set in use."""
    cuda = torch.cuda.is_available() and not _cuda_problem(torch.cuda.current_device())
    return Backends(_C.instruction_set(), tuple(_C.instruction_sets()), _C.cuda_version, cuda)


def use_instruction_set(name: str) -> None:
    """Makes the whole process run the CPU kernels built for one of ``backends().instruction_sets``."""
    _C.use_instruction_set(name)


def _cuda_problem(index: int) -> str:
    """Why the kernels cannot run on this GPU, and the cure; empty if they can."""
    if torch.version.hip:
        return "it has no kernels for ROCm"
    if _C.cuda_version is None:
        return (
            "it was built without CUDA. Reinstall it with nvcc on PATH, or with ROTLOSS_CUDA=pypi set, which fetches "
            "NVIDIA's compiler for the build"
        )
    with torch.cuda.device(index):
        problem = _C.cuda_problem()
    return problem and (
        f"its CUDA {_C.cuda_version} kernels do not load ({problem}). Update the driver, or reinstall rotloss with an "
        "nvcc that supports this driver and GPU"
    )


@functools.cache
def _cuda_ready(index: int) -> bool:
    problem = _cuda_problem(index)
    if problem:
        warnings.warn(f"rotloss is using slower plain PyTorch on the GPU: {problem}.", RuntimeWarning, stacklevel=1)
    return not problem


def has_kernels(device: torch.device) -> bool:
    return _cuda_ready(device.index) if device.type == "cuda" else device.type in ("cpu", "meta")


# torch.compiler.assume_constant_result, without the second that it takes to import the compiler.
has_kernels._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _launch(kernel: str, like: Tensor, *arguments: Any) -> Any:
    single = like.dtype is float32
    if like.is_cpu:
        return getattr(_C.cpu32 if single else _C.cpu64, kernel)(*arguments, torch.get_num_threads())
    with torch.cuda.device(like.device):
        stream = torch.cuda.current_stream().cuda_stream
        return getattr(_C.cuda32 if single else _C.cuda64, kernel)(*arguments, stream)


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def loss(
    name: str,
    options: tuple[float, ...],
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    scale: float | None,
    gradients: int,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The weighted rows, or ``scale`` times their sum; then 0, 1 or 2 gradients: for ``pred`` and for ``target``."""
    pred, target = pred.contiguous(), target.contiguous()
    columns = 0
    if weight is not None:
        weight, columns = weight.contiguous(), 5 if weight.ndim == pred.ndim else 1
    value = pred.new_empty(pred.shape[:-1] if scale is None else ())
    grad_pred = torch.empty_like(pred) if gradients > 0 else None
    grad_target = torch.empty_like(pred) if gradients > 1 else None
    workspace = None if pred.is_cpu else pred.new_empty(_C.cuda_loss_workspace)
    _launch(
        "loss", pred, _C.losses[name], options, pred.numel() // 5, pred.data_ptr(), target.data_ptr(),
        _address(weight), columns, scale is not None, 1.0 if scale is None else scale,
        value.data_ptr(), _address(grad_pred), _address(grad_target), _address(workspace),
    )  # fmt: skip
    return value, grad_pred, grad_target


def scale_rows(boxes: Tensor, factors: Tensor) -> None:
    """Multiplies contiguous ``(..., 5)`` boxes in place. On a CPU, torch is slow to broadcast along so short a row."""
    if boxes.is_cpu:
        factors = factors.contiguous()
        _launch("scale_rows", boxes, factors.numel(), boxes.data_ptr(), factors.data_ptr())
    else:
        boxes.mul_(factors.unsqueeze(-1))


def polar(boxes: Tensor, directions: Tensor, upstream: Tensor | None = None) -> Tensor:
    """The radii along ``(2, n)`` directions; or, given the radii's gradient, that of the boxes."""
    boxes, directions, n = boxes.contiguous(), directions.contiguous(), directions.shape[1]
    if upstream is None:
        out = _allocate(boxes, (*boxes.shape[:-1], n))
    else:
        upstream, out = upstream.contiguous(), boxes.new_empty(boxes.shape)
    _launch(
        "polar", boxes, boxes.numel() // 5, n, boxes.data_ptr(), directions.data_ptr(), _address(upstream),
        out.data_ptr(),
    )  # fmt: skip
    return out


def pairwise(a: Tensor, b: Tensor, over_a: bool, upstream: Tensor | None = None, by_b: bool = False) -> Tensor:
    """The ``(..., N, M)`` overlaps; or, given their gradient, that of ``a`` or of ``b``."""
    batches, n, m = math.prod(a.shape[:-2]), a.shape[-2], b.shape[-2]
    if upstream is None:
        step, out, strides = 0, _allocate(a, (*a.shape[:-1], m)), (0, 0, 0)
    else:
        upstream = upstream.reshape(batches, n, m)
        step, out, strides = 1 + by_b, a.new_empty((b if by_b else a).shape), upstream.stride()  # type: ignore[assignment]
    a, b = a.contiguous(), b.contiguous()
    _launch(
        "pairwise", a, step, over_a, batches, n, m, a.data_ptr(), b.data_ptr(), _address(upstream), *strides,
        out.data_ptr(),
    )  # fmt: skip
    return out


def _allocate(like: Tensor, shape: tuple[int, ...]) -> Tensor:
    """An output that may be far larger than the inputs. Linux can grant it and kill the process when it is filled."""
    size = math.prod(shape) * like.element_size()
    if size > 2**28 and like.is_cpu and hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if size > memory:
            raise torch.OutOfMemoryError(
                f"a result of shape {shape} needs {size / 2**30:,.1f} GiB and this machine has "
                f"{memory / 2**30:,.1f} GiB of memory; pass the boxes in slices"
            )
    return like.new_empty(shape)


def nms(boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None) -> Tensor:
    rows = boxes.shape[0]
    if boxes.is_cpu:
        boxes, scores = boxes.contiguous(), scores.double().contiguous()
        labels = None if labels is None else labels.contiguous()
        keep = boxes.new_empty(rows, dtype=torch.int64)
        count = _launch(
            "nms", boxes, rows, boxes.data_ptr(), _address(labels), threshold, scores.data_ptr(), keep.data_ptr()
        )
        return keep[:count]
    scores, order = (scores + 0).sort(descending=True, stable=True)  # adding 0 turns -0 into 0
    boxes, labels = boxes[order].contiguous(), None if labels is None else labels[order]
    alive = boxes.isfinite().all(-1) & ~scores.isnan()
    workspace = boxes.new_empty(_C.cuda_nms_workspace, dtype=torch.int32)
    _launch("nms", boxes, rows, boxes.data_ptr(), _address(labels), threshold, alive.data_ptr(), workspace.data_ptr())
    return order[alive]
