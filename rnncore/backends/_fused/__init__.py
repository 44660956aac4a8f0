"""The CPU default: the same maths as `_numpy`, with the whole time loop compiled by Numba."""

from .scan import scan

__all__ = ["scan"]
