"""Lays one pass out as the kernels want it, and turns their results back."""

from typing import Any

import numpy as np

from ...devices import Array
from .._contract import GATES, Cell, PassTrace, ScanBackward, State, Weights
from . import kernels


def scan(
    cell: Cell,
    weights: Weights,
    x: Array,
    state: State,
    active: Array | None,
    needs_backward: bool,
    trace: PassTrace | None,
) -> tuple[Array, State, ScanBackward]:
    (T, B, _), P, H = x.shape, state[0].shape[1], state[-1].shape[1]
    kept_steps = T if needs_backward or trace else 1
    matrices = _pack(cell, weights, H)
    padded = np.empty((T, 0), bool) if active is None else np.ascontiguousarray(~active)

    v = np.empty((T + 1, P + 1 + x.shape[2], B), x.dtype)
    v[0, :P], v[:, P], v[:T, P + 1 :] = state[0].T, 1, _turned(x)
    states = [v[:, :P]]
    gates = np.empty((kept_steps, 4 * H if GATES[cell] else 0, B), x.dtype)

    forward_kernel: Any
    backward_kernel: Any
    extras: tuple[Any, ...]
    if cell == "lstm":
        c = np.empty((kept_steps + 1, H, B), x.dtype)
        c[0] = state[1].T
        states.append(c)
        forward_kernel, backward_kernel = kernels.lstm_forward, kernels.lstm_backward
        extras = (c, gates)
    elif GATES[cell]:
        forward_kernel, backward_kernel = kernels.gru_forward, kernels.gru_backward
        extras = (cell == "gru", gates)
    else:
        forward_kernel, backward_kernel = kernels.elman_forward, kernels.elman_backward
        extras = (cell == "relu",)

    forward_kernel(*matrices, v, padded, *extras)
    if trace:
        trace.states = tuple(_turned(part[1:]) for part in states)
        trace.gates = tuple(_turned(gates[:, k * H : (k + 1) * H]) for k in range(len(GATES[cell])))

    def backward(dy: Array, dlast: State) -> tuple[Array, State, Weights]:
        dstates = [np.zeros(part.shape, x.dtype) for part in states]
        dstates[0][1:] = _turned(dy)
        for dpart, dlast_part in zip(dstates, dlast, strict=True):
            dpart[T] += dlast_part.T
        dx = np.empty((T, x.shape[2], B), x.dtype)
        dmatrices = [np.zeros_like(matrix) for matrix in matrices]
        backward_kernel(*matrices, v, padded, *extras, *dstates, dx, *dmatrices)
        if trace:
            trace.dstates = tuple(_turned(dpart[1:]) for dpart in dstates)
        dweights = _unpack(cell, dmatrices, P)
        dfirst = tuple(dpart[0].T for dpart in dstates)
        return _turned(dx), dfirst, {name: dweights[name] for name in weights}

    y = np.ascontiguousarray(_turned(v[1:, :P]))
    return y, tuple(part[T % len(part)].T for part in states), backward


def _turned(array: Array) -> Array:
    """[T, B, features] to [T, features, B], and back."""
    return array.swapaxes(1, 2)


def _pack(cell: Cell, weights: Weights, H: int) -> list[Array]:
    """The matrices that multiply [h; 1; x] or a part of it."""
    w_ih, w_hh = weights["weight_ih"], weights["weight_hh"]
    no_bias = np.zeros(len(w_ih), w_ih.dtype)
    b_ih, b_hh = weights.get("bias_ih", no_bias)[:, None], weights.get("bias_hh", no_bias)[:, None]
    blocks = [[w_hh, b_ih + b_hh, w_ih]]
    if cell == "lstm":
        blocks.append([weights.get("weight_hr", np.empty((0, H), w_ih.dtype))])
    elif GATES[cell]:
        rz, n = slice(2 * H), slice(2 * H, None)
        blocks = [[part[rz] for part in blocks[0]], [b_ih[n], w_ih[n]], [w_hh[n], b_hh[n]]]
    return [np.ascontiguousarray(np.concatenate(parts, axis=1)) for parts in blocks]


def _unpack(cell: Cell, dmatrices: list[Array], P: int) -> Weights:
    """The gradient of `_pack`."""
    dw = dmatrices[0]
    from_h, from_x = dw[:, : P + 1], dw[:, P:]  # both biases get the gradient of their sum
    if cell != "lstm" and GATES[cell]:
        from_x, from_h = np.vstack([from_x, dmatrices[1]]), np.vstack([from_h, dmatrices[2]])
    projection = {"weight_hr": dmatrices[1]} if cell == "lstm" else {}
    return {
        "weight_ih": from_x[:, 1:],
        "weight_hh": from_h[:, :-1],
        "bias_ih": from_x[:, 0],
        "bias_hh": from_h[:, -1],
        **projection,
    }
