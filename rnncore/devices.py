"""Where arrays live. Engine code asks for `xp = namespace(array)` instead of naming NumPy."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

__all__: list[str] = []

Array: TypeAlias = NDArray[Any]


def namespace(array: Array) -> Any:
    """The array library that `array` belongs to."""
    return np


def to_numpy(array: Array) -> Array:
    """A NumPy copy that the caller may change."""
    return np.array(array)
