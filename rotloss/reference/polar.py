"""The polar discretizer, computed by its twin."""

from torch import Tensor

from .. import _inputs, _options
from .._twins import ellipse

__all__ = ["polar_radii"]


def polar_radii(boxes: Tensor, n: int = 720) -> Tensor:
    """:func:`rotloss.polar_radii` in plain PyTorch."""
    _inputs.check_boxes("boxes", boxes)
    return ellipse.polar_radii(_inputs.promoted(boxes), _options.samples("n", n))
