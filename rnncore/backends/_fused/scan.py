"""Lays one pass out as the kernels want it, shares it among threads, and collects the results."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...devices import Array
from .._contract import Cell, PassTrace, ScanBackward, State, Weights
from .._threads import run_all
from . import elman, gru, lstm
from .compiling import Kernel
from .memory import Maker, as_matrices, in_whole_vectors, zeros
from .plan import plan
from .weights import pack, unpack

# Each cell's kernels, and the argument that picks its variant. An LSTM's is its projection.
_KERNELS: dict[Cell, tuple[Any, Any]] = {
    "tanh": (elman, False),
    "relu": (elman, True),
    "gru": (gru, True),
    "gru_reset_before": (gru, False),
    "lstm": (lstm, None),
}
_NO_PADDING = np.empty((0, 0, 1), bool)


def scan(
    cell: Cell,
    weights: Weights,
    x: Array,
    state: State,
    active: Array | None,
    needs_backward: bool,
    trace: PassTrace | None,
    needs_dx: bool = True,
) -> tuple[Array, State, ScanBackward]:
    T, P, H, w_hr = len(x), state[0].shape[1], state[-1].shape[1], weights.get("weight_hr")
    keeps_steps, keeps_dstates = needs_backward or bool(trace), bool(trace) or w_hr is not None
    parts, G, new_w, new_states, new_gates, new_dstates, new_dx, new_das = plan(
        cell, x.shape, P, H, x.dtype, keeps_steps, keeps_dstates, needs_dx
    )
    kernels, variant = _KERNELS[cell]

    states = _histories(new_states, 0, state)
    if cell == "lstm":
        variant = np.empty((0, 0, 0), x.dtype) if w_hr is None else as_matrices(w_hr.T[None])
    sequences = [x, _NO_PADDING if active is None else ~active[..., None], *states]
    if G > 1:
        sequences.append(gates := new_gates())
    _run(kernels.forward, parts, [pack(weights, new_w()), variant], sequences)
    if trace:
        trace.states = _after_each_step(states, P, H)
        trace.gates = tuple(gates[:G, :, :, :H]) if G > 1 else ()

    def backward(dy: Array, dlast: State) -> tuple[Array | None, State, Weights]:
        dstates, dx = _histories(new_dstates, T, dlast), new_dx()
        w_ih, w_hh = weights["weight_ih"].reshape(G, H, -1), weights["weight_hh"].reshape(G, H, P)
        shared = [
            as_matrices(w_ih) if needs_dx else w_ih,
            as_matrices(w_hh),
            variant if w_hr is None else as_matrices(w_hr[None]),
        ]
        own = [[new_da(), new_w()] for new_da in new_das]
        if cell == "lstm":
            for arrays in own:
                arrays.append(zeros(variant.shape, x.dtype))
        _run(kernels.backward, parts, shared, [*sequences, in_whole_vectors(dy), dx, *dstates], own)
        if trace:
            trace.dstates = _after_each_step(dstates, P, H)

        dweights = unpack(_total(own, 1), weights)
        if w_hr is not None:
            dweights["weight_hr"] = _total(own, 2)[0, :, :P].T
        dfirst = _at_step(0, dstates, P, H)
        return np.ascontiguousarray(dx[:, :, : x.shape[2]]) if needs_dx else None, dfirst, dweights

    return np.ascontiguousarray(states[0][1:, :, :P]), _at_step(T, states, P, H), backward


scan_without_dx = partial(scan, needs_dx=False)


def _run(
    kernel: Kernel,
    parts: list[slice],
    shared: list[Any],
    sequences: list[Array],
    own: Sequence[Sequence[Array]] = (),
) -> None:
    """Each part gets the `shared` arguments, its rows of `sequences`, and its `own` arrays."""
    if len(parts) == 1:
        kernel(*shared, *sequences, *(own[0] if own else ()))
        return
    own = own or [()] * len(parts)
    rows = [[array[..., part, :] for array in sequences] for part in parts]
    run_all([partial(kernel, *shared, *a, *b) for a, b in zip(rows, own, strict=True)])


def _total(own: list[list[Array]], k: int) -> Array:
    """The sum of every part's k-th array, in the same order whichever thread finished first."""
    total = own[0][k]
    for arrays in own[1:]:
        with np.errstate(over="ignore", invalid="ignore"):  # as silent as the kernels
            total += arrays[k]
    return total


def _histories(makers: list[Maker], t: int, state: State) -> list[Array]:
    """Room for the steps of each part of a state or its gradient, with step t filled in."""
    histories = []
    for k, values in enumerate(state):
        histories.append(history := makers[k]())
        fits = values.shape[1] == history.shape[2]
        history[t % len(history)] = values if fits else in_whole_vectors(values)
    return histories


def _at_step(t: int, histories: list[Array], P: int, H: int) -> State:
    h, c = histories[0], histories[-1]
    h_t = h[t % len(h), :, :P]
    return (h_t,) if c is h else (h_t, c[t % len(c), :, :H])


def _after_each_step(histories: list[Array], P: int, H: int) -> State:
    h, c = histories[0], histories[-1]
    return (h[1:, :, :P],) if c is h else (h[1:, :, :P], c[1:, :, :H])
