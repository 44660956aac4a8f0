"""What follows from a pass's shape alone: the arrays' sizes, and how the batch is split.

The split sets the order in which weight gradients are summed. So that results repeat exactly, it
must never depend on the number of cores or on how busy they are.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._contract import GATES, Cell
from .memory import Maker, empty, maker, matrices, whole_vectors, zeros

_MOST_PARTS = 8
_USUAL_PART, _SMALLEST_PART = 32, 8  # sequences
_LEAST_WORK_OF_A_PART = 4_000_000  # multiplications, which must repay waking a thread

# Steps × sequences in a chunk of `da`: it makes a long sum, and still fits in the cache.
_ROWS_OF_A_CHUNK = 128


class Plan(NamedTuple):
    """Each `new_` field makes an array, since finding sizes takes longer than a small pass."""

    parts: list[slice]  # of the batch
    G: int  # gates, or 1 for a cell without any
    new_w: Maker  # zeros, for the packed weights or their gradient
    new_states: list[Maker]  # h, and an LSTM's c
    new_gates: Maker  # and what else a step's backward pass needs
    new_dstates: list[Maker]
    new_dx: Maker
    new_das: list[Maker]  # for each part


@lru_cache(maxsize=256)
def plan(
    cell: Cell,
    x_shape: tuple[int, ...],
    P: int,
    H: int,
    dtype: np.dtype[Any],
    keeps_steps: bool,
    keeps_dstates: bool,
    needs_dx: bool,
) -> Plan:
    (T, B, inputs), G, width = x_shape, len(GATES[cell]) or 1, whole_vectors(H, dtype)
    slots, kept = 4 + (P < H) if GATES[cell] else 1, T if keeps_steps else 1
    parts = _parts(B, T * B * G * width * (inputs + P))
    sizes = [part.stop - part.start for part in parts]
    da_shapes = [(slots, min(_ROWS_OF_A_CHUNK // size or 1, T), size, width) for size in sizes]
    histories = [(T + 1, P), (kept + 1, H)][: 1 + (cell == "lstm")]

    def rows(steps: int, units: int) -> Maker:
        return maker(empty, (steps, B, whole_vectors(units, dtype)), dtype)

    return Plan(
        parts,
        G,
        new_w=maker(zeros, (G, 2 + inputs + P, width), dtype),
        new_states=[rows(steps, units) for steps, units in histories],
        new_gates=maker(empty, (slots, kept, B, width), dtype),
        new_dstates=[rows(T + 1 if keeps_dstates else 2, units) for _, units in histories],
        new_dx=rows(T if needs_dx else 0, inputs),
        new_das=[maker(matrices, shape, dtype) for shape in da_shapes],
    )


def _parts(batch: int, work: int) -> list[slice]:
    """A power of two of them, which two, four or eight cores share evenly."""
    by_size = min(max(batch // _USUAL_PART, 2), batch // _SMALLEST_PART)
    most = max(min(by_size, work // _LEAST_WORK_OF_A_PART, _MOST_PARTS), 1)
    count = 1 << most.bit_length() - 1
    return [slice(batch * k // count, batch * (k + 1) // count) for k in range(count)]
