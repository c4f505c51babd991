"""The polar discretizer of BWP-Det."""

from torch import Tensor

from . import _inputs, _options
from ._ops.polar import radii


def polar_radii(boxes: Tensor, n: int = 720) -> Tensor:
    """The radius of each box's inscribed ellipse at the angles ``2 pi i / n``.

    ``(..., 5)`` boxes ``(cx, cy, w, h, radians)`` give ``(..., n)`` differentiable radii, in the boxes' unit.
    ``n`` is at most 2^24.

    Paper: BWP-Det, equation 9, https://arxiv.org/abs/2303.11694
    """
    _inputs.check_boxes("boxes", boxes)
    return radii(_inputs.promoted(boxes), _options.samples("n", n))
