"""One pass on the GPU: a kernel for the loop over time, and cuBLAS for what needs no loop.

A kernel sees bare addresses, so every array that it gets is made contiguous here.
"""

import os

import numpy as np

from ...devices import Array, cupy
from ...errors import BackendUnavailable
from .. import _numpy
from .._contract import GATES, PassTrace, Request, Result, ScanBackward, State, Weights
from .._stack import run_stack
from .dropout import dropout_scale
from .kernels import MOST_UNITS, launch, plan


def run(request: Request) -> Result:
    if request.x.dtype == np.float32 and int(os.environ.get("CUPY_TF32", "0")) > 0:
        raise BackendUnavailable(
            'The "cupy" back end promises full float32, but CUPY_TF32 makes CuPy round products '
            'to TF32. Unset it and restart, or use backend="cudnn" with precision="tf32".'
        )
    # In the kernels each sequence reads all the weights at every step. For a very wide layer one
    # cuBLAS product per step, shared by the batch, is the better way, and that is the array code.
    fits = request.state[-1].shape[-1] <= MOST_UNITS
    return run_stack(scan if fits else _numpy.scan_pass, request, dropout_scale)


def scan(
    request: Request,
    k: int,
    x: Array,
    state: State,
    active: Array | None,
    trace: PassTrace | None,
) -> tuple[Array, State, ScanBackward]:
    cell, weights, needs_backward = request.cell, request.weights[k], request.needs_backward
    xp, dtype = cupy(), x.dtype
    (T, B, _), P, H = x.shape, state[0].shape[1], state[-1].shape[1]
    w_ih, w_hh, w_hr = weights["weight_ih"], weights["weight_hh"], weights.get("weight_hr")
    lstm, projected, biased = cell == "lstm", w_hr is not None, "bias_ih" in weights
    source, block, on_chip = plan(cell, H, projected, dtype)

    def dense(*arrays: Array | None) -> list[Array | None]:
        return [None if array is None else xp.ascontiguousarray(array) for array in arrays]

    def empty_if(wanted: object, *shape: int) -> Array | None:
        return xp.empty(shape, dtype) if wanted else None

    x_rows = x.reshape(T * B, -1)
    matrices = [w if on_chip or w is None else w.T for w in (w_hh, w_hr)]
    (active,) = dense(active)
    hs, cs = xp.empty((T + 1, B, P), dtype), empty_if(lstm, T + 1, B, H)
    kept = empty_if(GATES[cell] and (needs_backward or trace), 4 + projected, T, B, H)
    inputs = dense(
        *(x_rows @ w_ih.T, *matrices, weights.get("bias_ih"), weights.get("bias_hh")),
        *(state[0], state[1] if lstm else None),
    )
    launch(source, "forward", B, block, *inputs, active, hs, cs, kept, T, B, H, P)

    states = [hs] if cs is None else [hs, cs]
    if trace:
        trace.states = tuple(part[1:] for part in states)
        trace.gates = () if kept is None else tuple(kept[k] for k in range(len(GATES[cell])))

    def backward(dy: Array, dlast: State) -> tuple[Array, State, Weights]:
        rows = len(w_hh)
        dfrom_x, dfrom_h = xp.empty((T * B, rows), dtype), empty_if(cell == "gru", T * B, rows)
        dbiases = empty_if(biased, B, 2, rows)
        dh0, dc0 = xp.empty((B, P), dtype), empty_if(lstm, B, H)
        dhs, dcs = empty_if(trace or projected, T, B, P), empty_if(trace and lstm, T, B, H)
        from_forward = (*dense(w_hh, w_hr), hs, cs, kept, active)
        upstream = dense(dy, dlast[0], dlast[1] if lstm else None)
        outputs = (dfrom_x, dfrom_h, dbiases, dh0, dc0, dhs, dcs)
        launch(source, "backward", B, block, *from_forward, *upstream, *outputs, T, B, H, P)
        if trace:
            trace.dstates = tuple(part for part in (dhs, dcs) if part is not None)

        dweights, h_rows = {"weight_ih": dfrom_x.T @ x_rows}, hs[:-1].reshape(T * B, P)
        if cell == "gru_reset_before":
            assert kept is not None
            drz, dn = dfrom_x[:, : 2 * H], dfrom_x[:, 2 * H :]
            reset_h = kept[3].reshape(T * B, H)
            dweights["weight_hh"] = xp.concatenate([drz.T @ h_rows, dn.T @ reset_h])
        else:
            dweights["weight_hh"] = (dfrom_x if dfrom_h is None else dfrom_h).T @ h_rows
        if dbiases is not None:
            dbiases = dbiases.sum(axis=0)
            dweights["bias_ih"], dweights["bias_hh"] = dbiases[0], dbiases[1]
        if projected:
            assert dhs is not None and kept is not None
            dweights["weight_hr"] = dhs.reshape(T * B, P).T @ kept[4].reshape(T * B, H)
        return (dfrom_x @ w_ih).reshape(T, B, -1), (dh0,) if dc0 is None else (dh0, dc0), dweights

    return hs[1:], tuple(part[T] for part in states), backward
