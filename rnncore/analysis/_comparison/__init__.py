"""Back ends and precisions beside each other, and beside what others published from cuDNN."""

from .comparing import compare
from .mistakes import Mistakes, mistakes
from .problem import Shape
from .published import Checksum, PublishedComparison, compare_published
from .published_speed import PublishedSpeed, published_speed
from .results import Comparison, Difference, Outcome
from .timing import Timing

__all__ = [
    "Checksum",
    "Comparison",
    "Difference",
    "Mistakes",
    "Outcome",
    "PublishedComparison",
    "PublishedSpeed",
    "Shape",
    "Timing",
    "compare",
    "compare_published",
    "mistakes",
    "published_speed",
]
