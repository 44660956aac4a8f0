"""Telling whether sequences are windows cut from one series, which a shuffle would leak."""

import numpy as np

from ...devices import Array

_COMPARED = 50


def neighbours_overlapped(x: Array) -> int:
    """How many of the sequences [N, T, ...] after one share steps with it; 0 if none do."""
    some, steps = x[:_COMPARED], x.shape[1]
    for stride in range(1, min(steps, 1000)):
        shared = some[:-1, stride:]
        # A step that is the same everywhere, such as padding, would match at any stride.
        if np.array_equal(shared, some[1:, :-stride]) and (shared != shared[0]).any():
            return (steps - 1) // stride
    return 0
