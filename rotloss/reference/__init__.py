"""Each function that has a kernel, with the same signature, in plain PyTorch.

They run on any device and have every derivative. The formulas that they evaluate are in ``rotloss/_twins/``.
"""

from . import cuboid as cuboid
from . import losses, overlap
from . import sparse as sparse
from .losses import *  # noqa: F403
from .overlap import *  # noqa: F403
from .polar import polar_radii

__all__ = ["polar_radii"]
__all__ += losses.__all__
__all__ += overlap.__all__
