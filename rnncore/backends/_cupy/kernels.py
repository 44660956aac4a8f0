"""Which variant of the CUDA source a layer needs, and compiling it."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from ...devices import cupy
from .._contract import GATES, Cell

MOST_UNITS_ON_CHIP = 64
MOST_UNITS = 512  # at which the float64 LSTM needs 36 of a block's 48 KiB of shared memory
OPTIONS = ("--std=c++17",)

_WARP = 32
_MOST_THREADS = 512  # leaves each thread 128 of a block's 65,536 registers
_MOST_HELD_BYTES = 512  # weights may take half of a thread's 255 registers


class Plan(NamedTuple):
    source: str
    block: tuple[int, int]  # units, rounded up to whole warps, and lanes
    on_chip: bool


@cache
def plan(cell: Cell, hidden_size: int, projected: bool, dtype: np.dtype[Any]) -> Plan:
    """Sizes share a few variants, so that trying another size seldom waits for the compiler."""
    gates, width = len(GATES[cell]) or 1, -(-hidden_size // _WARP) * _WARP
    held_bytes = width * dtype.itemsize * (1 + projected)
    on_chip = width <= MOST_UNITS_ON_CHIP and held_bytes <= _MOST_HELD_BYTES
    source = _source(
        ("common.cuh", "forward.cu", "backward.cu"),
        dtype,
        CELL=cell,
        PROJECTED=int(projected),
        CAPACITY=width if on_chip else MOST_UNITS,
        ON_CHIP=int(on_chip),
        MOST_THREADS=width * gates if on_chip else _MOST_THREADS,
    )
    return Plan(source, (width, min(gates, _MOST_THREADS // width)), on_chip)


@cache
def dropout_source(dtype: np.dtype[Any]) -> str:
    return _source(("dropout.cu",), dtype)


def launch(source: str, name: str, blocks: int, block: tuple[int, ...], *arguments: object) -> None:
    """Queue a kernel. None is a null pointer, sent as 0 since CuPy 13 sends None as 0xffffffff."""
    values = tuple(0 if argument is None else argument for argument in arguments)
    _kernel(cupy(), source, name)((blocks,), block, values)


@cache
def _kernel(xp: Any, source: str, name: str) -> Any:
    """CuPy compiles each source at its first launch, and keeps the result on disk."""
    return xp.RawKernel(source, name, options=OPTIONS)


def _source(names: tuple[str, ...], dtype: np.dtype[Any], **constants: object) -> str:
    constants["REAL"] = "float" if dtype == np.float32 else "double"
    lines = [f"#define {name} {value}" for name, value in constants.items()]
    for name in names:
        lines += [f'#line 1 "{name}"', (files(__package__) / name).read_text(encoding="utf-8")]
    return "\n".join(lines)
