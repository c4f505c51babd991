"""The polar discretizer of BWP-Det."""

from torch import Tensor

from . import _inputs, _options, reference
from ._ops.dispatch import needs_reference
from ._ops.polar import radii
from .reference.ellipse import directions


def polar_radii(boxes: Tensor, n: int = 720) -> Tensor:
    """The radius of each box's inscribed ellipse at the angles ``2 pi i / n`` (BWP-Det, equation 9).

    ``(..., 5)`` boxes ``(cx, cy, w, h, radians)`` give ``(..., n)`` differentiable radii.
    """
    _inputs.check_boxes("boxes", boxes)
    if needs_reference(boxes):
        return reference.polar_radii(boxes, n)
    boxes = _inputs.promoted(boxes)
    result: Tensor = radii(boxes, directions(_options.samples(n), boxes))
    return result
