"""Indexing with arrays, made to mean the same on both devices."""

from typing import Any

import numpy as np

from ..devices import Array, device_of, to_numpy


def own_index(parts: tuple[Any, ...], array: Array) -> tuple[Any, ...]:
    """A copy of an index into `array`, which the caller can no longer change."""
    parts = tuple(to_numpy(part) if np.size(part) and np.ndim(part) else part for part in parts)
    if device_of(array) == "cpu":
        return parts
    np.broadcast_to(False, array.shape)[parts]  # raises IndexError where CuPy would wrap around
    positions: list[Any] = []
    for part in parts:
        # Given a mask, CuPy waits for the GPU to count it.
        is_mask = isinstance(part, np.ndarray) and part.dtype == bool
        positions.extend(part.nonzero() if is_mask else [part])
    return tuple(positions)
