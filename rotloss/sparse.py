"""The pairs that matter, as a list: what the dense functions give, without their zeros.

Memory follows the inputs and the result. Time is near-linear in those on the CPU. A GPU looks at every pair, and the
call waits for it once, to learn the size of the result. A result too large for the machine raises
``torch.OutOfMemoryError`` as soon as the count passes what would fit.
"""

from torch import Tensor

from . import _formulas, _inputs
from ._ops.sparse import nonzero_pairs

__all__ = ["box_iou", "points_in_boxes"]


def box_iou(a: Tensor, b: Tensor, *, mode: str = "iou") -> tuple[Tensor, Tensor]:
    """The pairs of boxes that overlap, and their exact IoUs.

    Args:
        a: ``(..., N, 5)`` boxes ``(cx, cy, w, h, radians)``.
        b: ``(..., M, 5)`` boxes. The leading dimensions broadcast.
        mode: ``"iof"`` divides the intersection by the area of ``a`` instead of the union.

    Returns:
        ``dense.nonzero().T`` and ``dense[dense != 0]``, where ``dense`` is :func:`rotloss.box_iou`'s result. The values
        are differentiable. A box that is not finite has an IoU of NaN with every other, so pad with zeros.
    """
    return nonzero_pairs(_formulas.formula("overlap", mode=mode), *_inputs.pairwise(a, b, can_align=False))


def points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """Which of ``(..., N, 2)`` points lie in which of ``(..., M, 5)`` boxes.

    Returns:
        ``dense.nonzero().T``, where ``dense`` is :func:`rotloss.points_in_boxes`'s result: a row of int64 indices for
        each leading dimension, one for the points and one for the boxes.
    """
    points, boxes = _inputs.pairwise(points, boxes, ("points", "boxes"), (2, 5))
    return nonzero_pairs(_formulas.INSIDE, points.detach(), boxes.detach())[0]
