"""Arrays for the kernels: rows of whole vectors, in memory that has been used before.

The system hands out large blocks a page at a time, at first touch, and for a mid-sized layer that
costs about as much as the arithmetic. So a block is kept when its last view has gone.
"""

import math
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ...devices import Array

Maker: TypeAlias = Callable[[], Array]

VECTOR_BYTES = 64  # also a line of the processor's cache

_SMALL_BYTES = 2**16  # up to here, NumPy's own allocation is quicker
_MOST_IDLE_BYTES, _MOST_IDLE_BLOCKS = 2**27, 64

# By id, oldest first. There is no lock, since garbage collection may hand back a block at any
# moment: a block belongs to whoever succeeds in popping it.
_idle: dict[int, memoryview] = {}


def whole_vectors(width: int, dtype: np.dtype[Any]) -> int:
    return width + -width % (VECTOR_BYTES // dtype.itemsize)


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    if size <= _SMALL_BYTES:
        return np.empty(shape, dtype)
    block = _idle_block(size) or _new_block(size)
    owner = np.frombuffer(block, dtype)  # every view of it will name it as its base
    weakref.finalize(owner, _keep, block).atexit = False
    return owner.reshape(shape)


def zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    if math.prod(shape) * dtype.itemsize <= _SMALL_BYTES:
        return np.zeros(shape, dtype)
    array = matrices(shape, dtype)
    array.fill(0)
    return array


def matrices(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like `empty`, for what a product will read down the columns.

    Long rows get an odd number of cache lines, or a column would crowd into a few of its slots.
    """
    width = shape[-1]
    if width * dtype.itemsize % (4 * VECTOR_BYTES):
        return empty(shape, dtype)
    return empty((*shape[:-1], width + VECTOR_BYTES // dtype.itemsize), dtype)[..., :width]


def maker(allocate: Callable[..., Array], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Maker:
    """Calls `allocate`, which is one of the three above, or NumPy directly for a tiny array."""
    if math.prod(shape) * dtype.itemsize <= _SMALL_BYTES // 4:
        allocate = np.zeros if allocate is zeros else np.empty
    return partial(allocate, shape, dtype)


def in_whole_vectors(array: Array) -> Array:
    """The array if a kernel can load vectors from its rows, or else a copy padded with zeros."""
    if array.shape[-1] * array.itemsize % VECTOR_BYTES or array.strides[-1] != array.itemsize:
        return _padded_copy(array)
    return array


def as_matrices(array: Array) -> Array:
    """`in_whole_vectors` for weights. Large ones repay a copy that is laid out for the cache."""
    return _padded_copy(array) if array.nbytes > _SMALL_BYTES else in_whole_vectors(array)


def _padded_copy(array: Array) -> Array:
    units = array.shape[-1]
    width = whole_vectors(units, array.dtype)
    copy = (zeros if width > units else matrices)((*array.shape[:-1], width), array.dtype)
    copy[..., :units] = array
    return copy


def forget_idle() -> None:
    _idle.clear()


def _new_block(size: int) -> memoryview:
    raw = np.empty(size + VECTOR_BYTES, np.uint8)
    offset = -raw.ctypes.data % VECTOR_BYTES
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
