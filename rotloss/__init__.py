"""Differentiable rotated-box losses, exact IoU and NMS on fused C++ and CUDA kernels.

A box is ``(cx, cy, w, h, angle)`` in the last dimension, with the angle in radians. Its corners are
``centre + [[cos, -sin], [sin, cos]] @ (+-w/2, +-h/2)``.
"""

from . import assign, cuboid, losses, modules, overlap, reference, sparse
from ._backends import Backends, backends, use_instruction_set
from ._threads import lend_threads as _lend_threads
from .formats import box_convert, normalize_boxes
from .losses import *  # noqa: F403
from .modules import *  # noqa: F403
from .overlap import *  # noqa: F403
from .polar import polar_radii
from .scanning import scan

__version__ = "0.2.0"

_lend_threads()

__all__ = [
    "Backends",
    "assign",
    "backends",
    "box_convert",
    "cuboid",
    "normalize_boxes",
    "polar_radii",
    "reference",
    "scan",
    "sparse",
    "use_instruction_set",
]
__all__ += losses.__all__
__all__ += modules.__all__
__all__ += overlap.__all__
