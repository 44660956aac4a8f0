"""The same weights and inputs through every back end and precision, against float64 NumPy."""

from .comparing import compare
from .problem import Shape
from .results import Comparison, Difference, Outcome
from .timing import Timing

__all__ = ["Comparison", "Difference", "Outcome", "Shape", "Timing", "compare"]
