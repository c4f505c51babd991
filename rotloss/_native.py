"""Calls the kernels: allocates their results and workspaces, and hands the tensors to csrc/python/kernels.h.

Nothing is checked here, and nothing is differentiable. The tensors are plain ones. ``pred`` and ``target`` have one
rank and broadcast to the pairs' ``shape``. A weight or an upstream gradient has that whole shape.
"""

import functools
from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, empty_like, float32, float64
from torch.profiler import record_function

from ._backends import backend_of
from ._clusters import Views, check_range, scores_over_views
from ._cuda.fallback import finish_on_the_cpu
from ._cuda.nvrtc import CannotLoad
from ._formulas import Formula, public_name
from ._inputs import computed_type, promoted
from ._layout import Matrix, as_matrix
from ._torch import is_profiling

_ONE_BLOCK = 256  # a GPU sums so many pairs, with a thread to each, in one block and with no workspace
_PARTIAL_SUMS = 4096  # the workspace of a larger sum, in numbers
_BYTES_OF_A_FINDING = 24  # the CPU's note of one pair that touches: Findings::Pair in csrc/cpu/findings.h
_BYTES_OF_BOUNDS = 32  # a GPU's workspace for each box of a sparse job's second set

type Gradients = tuple[Tensor | None, Tensor | None]
"""By ``pred`` and by ``target``. None for one that was not asked for."""


class Early:
    """Which gradients the forward pass computes along with the values. Each is their number, as a plain int, since
    operators take those."""

    NONE = 0
    PRED = 1
    BOTH = 2


def _launches[Function: Callable[..., Any]](name: str) -> Callable[[Function], Function]:
    """For a function that launches kernels, and takes positional arguments only.

    The profiler shows it as ``rotloss.<name>``. There, ``{function}`` stands for the public name of the formula that is
    its first argument, and ``{module}`` for the part of that up to a dot. If a GPU's kernel fails to load, the call is
    made again on the CPU.
    """

    def event(first: Any) -> str:
        function = public_name(first) if isinstance(first, Formula) else ""
        return "rotloss." + name.format(function=function, module=function[: function.find(".") + 1])

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            try:
                if not is_profiling():
                    return function(*arguments)
                with record_function(event(arguments[0])):
                    return function(*arguments)
            except CannotLoad as error:
                return finish_on_the_cpu(function, arguments, error)

        return cast(Function, call)

    return decorate


def value_type(formula: Formula, pred: Tensor) -> torch.dtype:
    return torch.bool if formula.traits.is_boolean else computed_type(pred)


# Formulas on pairs of boxes


@_launches("{function}")
def values(
    formula: Formula,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    shape: tuple[int, ...],
    scale: float | None,
    early: int,
) -> tuple[Tensor, Gradients]:
    """The weighted value of each pair; or, given a ``scale``, that times their sum. Then the ``Early`` gradients, each
    of a tensor that has a box of its own for every pair."""
    workspace = 0
    if scale is None:
        value = backend_of(pred).allocate(pred, value_type(formula, pred), shape)
    else:
        value = _new_number(pred)
        workspace = _PARTIAL_SUMS if prod(shape) > _ONE_BLOCK or formula.traits.shares_pairs else 0

    if pred.shape != target.shape:
        if not early and (matrix := as_matrix(pred, target, shape)):
            _run_matrix(formula, matrix, pred, target, weight, scale=scale, value=value, workspace=workspace)
            return value, (None, None)
        pred, target = _expanded(pred, shape), _expanded(target, shape)
    by_pred = _contiguous_like(pred) if early else None
    by_target = _contiguous_like(target) if early == Early.BOTH else None
    gradients = by_pred, by_target
    _run(formula, shape, pred, target, weight, scale=scale, value=value, gradients=gradients, workspace=workspace)
    return value, gradients


@_launches("{function}")
def matrix_of_lists(formula: Formula, a: Tensor, b: Tensor) -> Tensor:
    """The ``values`` of ``a[:, None]`` and ``b[None]`` for two lists of boxes, without the time those views take."""
    backend, shape = backend_of(a), (a.shape[0], b.shape[0])
    value = backend.allocate(a, value_type(formula, a), shape)
    if 0 not in shape:
        backend.kernels.matrix_of_lists(formula, shape, a, b, value, backend.executor(a))
    return value


@_launches("{function} backward")
def gradients(
    formula: Formula,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    upstream: Tensor,
    scale: float,
    by_pred: bool,
    by_target: bool,
) -> Gradients:
    """Evaluates the pairs again, for the gradients that are asked for."""
    shape = tuple(upstream.shape)
    matrix = as_matrix(pred, target, shape, backward=True)
    given, wanted = (pred, target), (by_pred, by_target)
    boxes = [pred, target]
    summed: list[Tensor | None] = [None, None]  # by the kernel, over the pairs that share a box
    each_pair: list[Tensor | None] = [None, None]
    for side, tensor in enumerate(given):
        if not wanted[side]:
            continue
        repeats = tensor.shape[:-1] != shape
        if repeats and matrix:  # a matrix job gives one result
            summed[side] = sums = upstream.new_empty(matrix.batched_shape(tensor))
            only = (None, sums) if side else (sums, None)
            size = _workspace_for_gradient(prod(shape))
            _run_matrix(formula, matrix, pred, target, weight, upstream, scale=scale, gradients=only, workspace=size)
        else:
            # A gradient is stored as its boxes are, and half precision is too coarse for one that has to be summed.
            boxes[side] = tensor.to(upstream.dtype) if repeats else tensor
            each_pair[side] = boxes[side].new_empty((*shape, tensor.shape[-1]))
    if each_pair[0] is not None or each_pair[1] is not None:
        first, second = _expanded(boxes[0], shape), _expanded(boxes[1], shape)
        _run(formula, shape, first, second, weight, upstream, scale=scale, gradients=(each_pair[0], each_pair[1]))
    return _fitted(summed[0], each_pair[0], pred), _fitted(summed[1], each_pair[1], target)


@_launches("{function} backward")
def scale_gradient(formula: Formula, gradient: Tensor, upstream: Tensor) -> Tensor:
    """Multiplies each row of an early gradient by its upstream number, or all by one, in place. 0 times NaN is 0."""
    backend, rows, shape = backend_of(gradient), gradient, tuple(gradient.shape)[:-1]
    if len(shape) > 3:
        shape = _three_sizes(shape)
        rows, upstream = gradient.view(*shape, gradient.shape[-1]), upstream.expand(gradient.shape[:-1]).reshape(shape)
    backend.kernels.scale(formula, shape, rows, upstream, backend.executor(gradient))
    return gradient


def _run(
    formula: Formula,
    shape: tuple[int, ...],
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    upstream: Tensor | None = None,
    *,
    scale: float | None,
    value: Tensor | None = None,
    gradients: Gradients = (None, None),
    workspace: int = 0,
    pred_axis: int = 0,
) -> None:
    """Fills ``value`` and ``gradients``. The operands have been expanded to ``shape``. A GPU may use ``workspace``
    numbers. ``pred_axis`` is that of a ``Matrix``, or 0 to pair the boxes row by row."""
    if (rank := len(shape)) > 3:
        shape = _three_sizes(shape)
        pred, target = pred.reshape(*shape, pred.shape[-1]), target.reshape(*shape, target.shape[-1])
        weight = None if weight is None else weight.reshape(*shape, *weight.shape[rank:])
        upstream = None if upstream is None else upstream.reshape(shape)
    backend = backend_of(pred)
    memory = backend.workspace(pred, computed_type(pred), workspace) if workspace else None
    by_pred, by_target = gradients
    executor = backend.executor(pred)
    backend.kernels.evaluate(  # by position: matching the names would take a third of a small call's time
        formula, shape, pred_axis, pred, target, weight, upstream, scale, value, by_pred, by_target, memory, executor
    )


def _run_matrix(formula: Formula, matrix: Matrix, *operands: Tensor | None, **named: Any) -> None:
    """``_run`` on operands that have yet to be folded into the matrix's dimensions."""
    folded: list[Any] = [None if x is None else matrix.fold(x) for x in operands]
    _run(formula, matrix.shape, *folded, pred_axis=matrix.pred_axis, **named)


def _three_sizes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A kernel has three dimensions. The first takes all that are left over."""
    return prod(shape[:-2]), *shape[-2:]


def _expanded(boxes: Tensor, shape: tuple[int, ...]) -> Tensor:
    return boxes if boxes.shape[:-1] == shape else boxes.expand(*shape, -1)


def _contiguous_like(boxes: Tensor) -> Tensor:
    return empty_like(boxes) if boxes.is_contiguous() else boxes.new_empty(boxes.shape)


def _fitted(summed: Tensor | None, each_pair: Tensor | None, boxes: Tensor) -> Tensor | None:
    """Whichever gradient was computed, in the shape and the type of its boxes."""
    gradient = each_pair if summed is None else summed
    if gradient is None or (gradient.shape, gradient.dtype) == (boxes.shape, boxes.dtype):
        return gradient
    return gradient.sum_to_size(boxes.shape).to(boxes.dtype)


def _workspace_for_gradient(pairs: int) -> int:
    """In numbers: none for a small matrix, and about 3% of a large one."""
    return min(max(pairs // 32, min(pairs, 2**15)), 2**20) if pairs > 8 * _ONE_BLOCK else 0


def _new_number(pred: Tensor) -> Tensor:
    """Room for a sum. torch is quicker to copy the shape of a number than to read ``()``."""
    if pred.dtype is float32 and pred.is_cpu:
        return empty_like(_float32_number())
    return pred.new_empty((), dtype=computed_type(pred))


@functools.cache
def _float32_number() -> Tensor:
    """Not made on import, where a tracer could fake it."""
    return torch.empty((), dtype=float32, device="cpu")


# The polar discretizer


@_launches("polar_radii")
def polar_radii(boxes: Tensor, n: int) -> Tensor:
    radii = backend_of(boxes).allocate(boxes, boxes.dtype, (*boxes.shape[:-1], n))
    return _run_polar(boxes, n, upstream=None, out=radii)


@_launches("polar_radii backward")
def polar_gradient(boxes: Tensor, n: int, upstream: Tensor) -> Tensor:
    return _run_polar(boxes, n, upstream=upstream.contiguous(), out=_contiguous_like(boxes))


def _run_polar(boxes: Tensor, n: int, upstream: Tensor | None, out: Tensor) -> Tensor:
    backend = backend_of(boxes)
    backend.kernels.polar(
        rows=prod(boxes.shape[:-1]),
        samples=n,
        boxes=boxes.contiguous(),
        directions=boxes.new_empty(2, n),
        upstream=upstream,
        out=out,
        executor=backend.executor(boxes),
    )
    return out


# NMS and fusion


@_launches("{module}nms")
def nms(formula: Formula, boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None) -> Tensor:
    keep, count = _suppress(formula, boxes, scores, threshold, labels)
    return keep.resize_(count)


@_launches("fuse")
def fuse(
    formula: Formula,
    boxes: Tensor,
    scores: Tensor,
    threshold: float,
    labels: Tensor | None,
    views: Tensor | None,
    view_count: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """The fields of ``Fused``."""
    if not backend_of(boxes).scores_clusters:
        seen_by = None if views is None else Views(views, view_count)
        return _fuse_then_score(formula, boxes, scores, threshold, labels, seen_by)
    # The kernel writes scores of the type that it reads, which is float64 for all but float32.
    means = boxes.new_empty(boxes.shape[0], dtype=float32 if scores.dtype is float32 else float64)
    fused, views = _contiguous_like(boxes), None if views is None else views.contiguous()
    keep, count = _suppress(
        formula, boxes, scores, threshold, labels, fused=fused, fused_scores=means, views=views, view_count=view_count
    )
    if count < 0 and views is not None:  # the kernel has met a view that is out of range, and this raises the error
        check_range(Views(views, view_count))
    means.resize_(count)
    return fused.resize_(count, 5), means if means.dtype is scores.dtype else means.float(), keep.resize_(count)


def _fuse_then_score(
    formula: Formula, boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None, views: Views | None
) -> tuple[Tensor, Tensor, Tensor]:
    """``fuse`` with a kernel that leaves the clusters' scores to torch."""
    fused = _contiguous_like(boxes)
    if views is not None:
        check_range(views)
    if views is None or views.total == 1:
        keep, count = _suppress(formula, boxes, scores, threshold, labels, fused=fused)
        return fused.resize_(count, 5), promoted(scores.index_select(0, keep.resize_(count))), keep
    clusters = empty_like(views.of_box)
    keep, count = _suppress(formula, boxes, scores, threshold, labels, fused=fused, clusters=clusters)
    means, order = scores_over_views(promoted(scores), clusters, count, views).sort(descending=True, stable=True)
    return fused.index_select(0, order), means, keep.index_select(0, order)


def _suppress(
    formula: Formula,
    boxes: Tensor,
    scores: Tensor,
    threshold: float,
    labels: Tensor | None,
    *,
    fused: Tensor | None = None,
    clusters: Tensor | None = None,
    fused_scores: Tensor | None = None,
    views: Tensor | None = None,
    view_count: int = 1,
) -> tuple[Tensor, int]:
    """A tensor with room for every row, which begins with the rows that stay; and their number. The optional arguments
    are for fusion. NmsJob in csrc/engine/jobs.h describes them."""
    backend, rows = backend_of(boxes), boxes.shape[0]
    scores, order, workspace = backend.set_up_nms(formula, boxes, scores, fused is not None)
    boxes, labels = boxes.contiguous(), None if labels is None else labels.contiguous()
    keep, executor = boxes.new_empty(rows, dtype=torch.int64), backend.executor(boxes)
    count = backend.kernels.nms(  # by position, as in _run
        formula, rows, boxes, scores, threshold, labels, order, keep, workspace,
        fused, clusters, fused_scores, views, view_count, executor,
    )  # fmt: skip
    return keep, count


# The pairs that are not 0


class SparseJob(NamedTuple):
    """What counting and listing both take. SparseJob in csrc/engine/jobs.h describes the fields."""

    formula: Formula
    batches: int
    n: int
    m: int
    first: Tensor
    second: Tensor
    only_best: bool
    limit: int
    workspace: Tensor | None


@_launches("sparse.{function}")
def nonzero_pairs(formula: Formula, a: Tensor, b: Tensor, only_best: bool) -> tuple[Tensor, Tensor]:
    """The indices and the values of the non-zero pairs of ``(..., N, width)`` and ``(..., M, width)`` boxes, which are
    float32 or float64. One kernel counts the pairs, and another lists them."""
    backend, is_boolean = backend_of(a), formula.traits.is_boolean
    batches, n, m = prod(a.shape[:-2]), a.shape[-2], b.shape[-2]
    total = 0
    if batches and n and m:
        limit = backend.memory() // (torch.int64.itemsize * a.ndim + a.itemsize + _BYTES_OF_A_FINDING)
        workspace = backend.workspace(a, torch.uint8, _BYTES_OF_BOUNDS * batches * m)
        job = SparseJob(formula, batches, n, m, a.contiguous(), b.contiguous(), only_best, limit, workspace)
        counts = a.new_empty(batches * n * backend.kernels.column_chunks(batches, n, m), dtype=torch.int64)
        findings = backend.kernels.count_pairs(job, counts, backend.executor(a))
        ends = counts.cumsum_(0)
        total = int(ends[-1])
        if total > limit:
            raise torch.OutOfMemoryError(
                f"more than {limit:,} of the {batches * n * m:,} pairs touch, which is too many to list in this "
                "machine's memory; pass the boxes in slices"
            )
    indices = a.new_empty((a.ndim, total), dtype=torch.int64)
    listed = a.new_ones(total, dtype=torch.bool) if is_boolean else a.new_empty(total)
    if total:
        backend.kernels.list_pairs(
            job,
            findings,
            ends,
            rows=indices[-2],
            columns=indices[-1],
            values=None if is_boolean else listed,
            executor=backend.executor(a),
        )
        for dim in range(a.ndim - 2, 0, -1):  # the kernel numbers the rows through all the leading dimensions
            torch.div(indices[dim], a.shape[dim], rounding_mode="trunc", out=indices[dim - 1])
            indices[dim].sub_(indices[dim - 1], alpha=a.shape[dim])
    return indices, listed
