"""Our own maths on the GPU: the same as `_numpy`, with the whole time loop in one CUDA kernel."""

from .kernels import MOST_UNITS_ON_CHIP
from .scan import run

__all__ = ["MOST_UNITS_ON_CHIP", "run"]
