"""The tiny network: its numbers, checked, and the ones that it starts with."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import one_of
from ...backends._contract import Cell, Weights
from ...devices import Array

CELLS: dict[str, Cell] = {"rnn": "tanh", "gru": "gru", "lstm": "lstm"}
GATES = {"rnn": "", "gru": "rzn", "lstm": "ifgo"}  # in the order of the weights' rows
WEIGHTS = {"weight_ih": "W_ih", "weight_hh": "W_hh", "bias_ih": "b_ih", "bias_hh": "b_hh"}
LARGEST, MOST_STEPS, MOST_WIDTH = 100, 8, 4

_INPUTS = ((1.0,), (-0.5,), (0.8,))
_TARGETS = ((0.9, 0.5), (-0.6, 0.8), (-0.7, -0.9))


@dataclass(frozen=True, eq=False)
class Network:
    cell: str
    weights: Weights
    inputs: Array  # [T, I]
    targets: Array  # [T, H], NaN at a step that is not scored

    @property
    def scored(self) -> Array:
        return ~np.isnan(self.targets[:, 0])


def checked_network(
    cell: str,
    weights: Mapping[str, ArrayLike] | None,
    inputs: ArrayLike | None,
    targets: ArrayLike | None,
) -> Network:
    gates = max(len(GATES[one_of("cell", cell, CELLS)]), 1)
    x = _numbers("inputs", _INPUTS if inputs is None else inputs)
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or not (0 < len(x) <= MOST_STEPS and 0 < x.shape[1] <= MOST_WIDTH):
        raise ValueError(
            f"inputs must be [steps, inputs], with 1 to {MOST_STEPS} steps of 1 to {MOST_WIDTH} "
            f"inputs, got shape {x.shape}"
        )
    usual = np.resize(_TARGETS, (len(x), 2))
    y = _numbers("targets", usual if targets is None else targets, gaps=True)
    if y.ndim != 2 or len(y) != len(x) or not 0 < y.shape[1] <= MOST_WIDTH:
        raise ValueError(
            f"targets must be [steps, units], with {len(x)} steps of 1 to {MOST_WIDTH} units, "
            f"got shape {y.shape}"
        )
    gaps = np.isnan(y)
    if gaps.all() or (gaps.any(axis=1) != gaps.all(axis=1)).any():
        raise ValueError("Each step needs a target for every unit or for none, and one needs all.")

    w = _round_weights(gates, y.shape[1], x.shape[1])
    for key, given in (weights or {}).items():
        name = one_of("a weight's name", str(key).removesuffix("_l0"), w)
        if (values := _numbers(name, given)).shape != w[name].shape:
            raise ValueError(
                f"{name} must have shape {w[name].shape} for the {y.shape[1]} units of the targets "
                f"and {x.shape[1]} input(s), got {values.shape}"
            )
        w[name] = values
    return Network(cell, w, x, y)


def _round_weights(gates: int, units: int, inputs: int) -> Weights:
    """Tenths, so that a student can check the first step by hand."""
    rng, rows = np.random.default_rng(1), gates * units

    def tenths(least: int, most: int, *shape: int) -> Array:
        return rng.integers(least, most + 1, shape) * rng.choice([-1, 1], shape) / 10

    return {
        "weight_ih": tenths(4, 9, rows, inputs),
        "weight_hh": tenths(3, 9, rows, units),
        "bias_ih": tenths(1, 3, rows),
        "bias_hh": tenths(1, 1, rows),
    }


def _numbers(name: str, given: ArrayLike, gaps: bool = False) -> Array:
    try:
        values = np.ma.filled(np.ma.asarray(given).astype(np.float64, casting="same_kind"), np.nan)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of real numbers") from None
    wrong = ~(np.abs(values) <= LARGEST) & ~(gaps & np.isnan(values))
    if wrong.any():
        value = values[wrong][0]
        found = "one is missing" if np.isnan(value) else f"one is {value:g}"
        raise ValueError(f"{name} must hold numbers from −{LARGEST} to {LARGEST}, but {found}")
    return values
