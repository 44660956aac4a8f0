"""Arrays for the kernels, in memory that has been used before.

The system hands out large blocks a page at a time, at first touch, and for a mid-sized layer that
costs about as much as the arithmetic. So a block is kept when its last view has gone.
"""

import math
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ...compiler.cpu.step import CACHE_LINE
from ...devices import Array

Maker: TypeAlias = Callable[[], Array]

_SMALL_BYTES = 2**16  # up to here, NumPy's own allocation is quicker
_MOST_IDLE_BYTES, _MOST_IDLE_BLOCKS = 2**27, 64

# By id, oldest first. There is no lock, since garbage collection may hand back a block at any
# moment: a block belongs to whoever succeeds in popping it.
_idle: dict[int, memoryview] = {}


def maker(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Maker:
    """Each call of the result gives an array whose values are not yet set."""
    is_small = math.prod(shape) * dtype.itemsize <= _SMALL_BYTES
    return partial(np.empty if is_small else empty, shape, dtype)


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    block = _idle_block(size) or _new_block(size)
    owner = np.frombuffer(block, dtype)  # every view of it will name it as its base
    weakref.finalize(owner, _keep, block).atexit = False
    return owner.reshape(shape)


def forget_idle() -> None:
    _idle.clear()


def _new_block(size: int) -> memoryview:
    raw = np.empty(size + CACHE_LINE, np.uint8)
    offset = -raw.ctypes.data % CACHE_LINE
    return raw[offset : offset + size].data


def _idle_block(size: int) -> memoryview | None:
    for key, block in reversed(_idle.copy().items()):  # the newest may still be in the cache
        if len(block) == size and _idle.pop(key, None) is not None:
            return block
    return None


def _keep(block: memoryview) -> None:
    if len(block) <= _MOST_IDLE_BYTES:
        _idle[id(block)] = block
    idle = _idle.copy()
    count, size = len(idle), sum(map(len, idle.values()))
    for key, oldest in idle.items():
        if count <= _MOST_IDLE_BLOCKS and size <= _MOST_IDLE_BYTES:
            return
        _idle.pop(key, None)
        count, size = count - 1, size - len(oldest)
