"""The compiled time loops. Read `_numpy/cells.py` first: the names and equations are the same.

Arrays are [time, features, sequences], so each gate of a step is one contiguous block that a
flat, vectorised loop can walk. `v[t]` stacks [h; 1; x], which makes a step's affine map a single
matrix product, and the step writes its h into `v[t + 1]`. `dh[t + 1]` and `dc[t + 1]` are the
gradients of step t's new state. Buffers indexed `t % len(...)` are short when nothing is kept.

All kernels share one file because Numba's disk cache only notices edits to a kernel's own file.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload

from ...devices import Array

F = TypeVar("F", bound=Callable[..., Any])

# Of the fast-math flags only fused multiply-add is allowed: the others may swallow NaN.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}

# Python's 1.0 would promote float32 to float64. These are exact in both.
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)

# tanh(x) ≈ x P(x²) / Q(x²): a minimax fit on [0, 9], beyond which float32's tanh is 1.
# Evaluated in float32 it is within 4e-7.
_P = tuple(map(np.float32, (0.133839804, 0.00349899624, 2.06612653e-05, 1.34198259e-08)))
_Q = tuple(map(np.float32, (0.467173019, 0.025890207, 0.000329103864, 7.80473096e-07)))
_SATURATED = np.float32(9)


def kernel(function: F) -> F:
    try:
        return cast(F, numba.njit(function, nogil=True, cache=True, **_OPTIONS))
    except RuntimeError:  # no writable folder for the cache
        return cast(F, numba.njit(function, nogil=True, **_OPTIONS))


def _rational_tanh(x: Any) -> Any:
    """Unlike the C library's tanh, this is arithmetic that the compiler can vectorise."""
    s = x * x
    p = ONE + s * (_P[0] + s * (_P[1] + s * (_P[2] + s * _P[3])))
    q = ONE + s * (_Q[0] + s * (_Q[1] + s * (_Q[2] + s * _Q[3])))
    y = x * p / q
    # NaN fails every comparison, and so comes through.
    y = ONE if (x >= _SATURATED) | (y > ONE) else y
    return -ONE if (x <= -_SATURATED) | (y < -ONE) else y


def tanh(x: Any) -> Any:
    return math.tanh(x)


@overload(tanh, jit_options=_OPTIONS)  # type: ignore[arg-type]
def _tanh_for(x: Any) -> Any:
    return _rational_tanh if x == numba.float32 else tanh


@kernel
def sigmoid(x: Any) -> Any:
    return HALF + HALF * tanh(HALF * x)


@kernel
def flat(block: Array) -> Array:
    return block.reshape(block.size)


@kernel
def add_to(total: Array, term: Array) -> None:
    total, term = flat(total), flat(term)
    for k in range(total.size):
        total[k] += term[k]


@kernel
def affine_backward(w: Array, v: Array, da: Array, dw: Array, dv: Array, scratch: Array) -> None:
    """For a = w v: add to dw, and set dv."""
    dw_step = scratch[: dw.size].reshape(dw.shape)
    np.dot(da, v.T, dw_step)
    add_to(dw, dw_step)
    np.dot(w.T, da, dv)


@kernel
def hold(padded: Array, new: Array, old: Array) -> None:
    """Sequences without this step keep their state. `padded` is empty if there are none."""
    for row in range(len(new)):
        for b in range(len(padded)):
            new[row, b] = old[row, b] if padded[b] else new[row, b]


@kernel
def hold_backward(padded: Array, dnew: Array, dold: Array) -> None:
    for row in range(len(dnew)):
        for b in range(len(padded)):
            if padded[b]:
                dold[row, b] += dnew[row, b]
                dnew[row, b] = 0


@kernel
def copy_to(target: Array, source: Array) -> None:
    target, source = flat(target), flat(source)
    for k in range(target.size):
        target[k] = source[k]


@kernel
def elman_forward(w: Array, v: Array, padded: Array, relu: bool) -> None:
    H = len(w)
    for t in range(len(padded)):
        np.dot(w, v[t], v[t + 1, :H])
        h_new = flat(v[t + 1, :H])
        if relu:
            for k in range(h_new.size):
                h_new[k] = ZERO if h_new[k] < ZERO else h_new[k]
        else:
            for k in range(h_new.size):
                h_new[k] = tanh(h_new[k])
        hold(padded[t], v[t + 1, :H], v[t, :H])


@kernel
def elman_backward(
    w: Array, v: Array, padded: Array, relu: bool, dh: Array, dx: Array, dw: Array
) -> None:
    H = len(w)
    da, dv, scratch = np.empty_like(dh[0]), np.empty_like(v[0]), flat(np.empty_like(w))
    da_h = flat(da)
    for t in range(len(padded) - 1, -1, -1):
        hold_backward(padded[t], dh[t + 1], dh[t])
        h_new, dh_new = flat(v[t + 1, :H]), flat(dh[t + 1])
        if relu:
            for k in range(h_new.size):
                da_h[k] = ZERO if h_new[k] <= ZERO else dh_new[k]
        else:
            for k in range(h_new.size):
                da_h[k] = dh_new[k] * (ONE - h_new[k] * h_new[k])
        affine_backward(w, v[t], da, dw, dv, scratch)
        add_to(dh[t], dv[:H])
        copy_to(dx[t], dv[H + 1 :])


@kernel
def lstm_forward(w: Array, w_hr: Array, v: Array, padded: Array, c: Array, gates: Array) -> None:
    """`w_hr` is empty without a projection."""
    H = c.shape[1]
    P = len(w_hr) or H
    n, unprojected = c[0].size, np.empty_like(c[0])
    for t in range(len(padded)):
        step_gates, c_old, c_new = gates[t % len(gates)], c[t % len(c)], c[(t + 1) % len(c)]
        np.dot(w, v[t], step_gates)
        i, f, g, o = split_in_four(step_gates)
        for gate in (i, f, o):
            for k in range(n):
                gate[k] = sigmoid(gate[k])
        for k in range(n):
            g[k] = tanh(g[k])
        before, after = flat(c_old), flat(c_new)
        out = flat(unprojected if len(w_hr) else v[t + 1, :P])
        for k in range(n):
            after[k] = f[k] * before[k] + i[k] * g[k]
        for k in range(n):
            out[k] = o[k] * tanh(after[k])
        if len(w_hr):
            np.dot(w_hr, unprojected, v[t + 1, :P])
        hold(padded[t], v[t + 1, :P], v[t, :P])
        hold(padded[t], c_new, c_old)


@kernel
def lstm_backward(
    w: Array,
    w_hr: Array,
    v: Array,
    padded: Array,
    c: Array,
    gates: Array,
    dh: Array,
    dc: Array,
    dx: Array,
    dw: Array,
    dw_hr: Array,
) -> None:
    P, n = dh.shape[1], c[0].size
    da, dv, scratch = np.empty_like(gates[0]), np.empty_like(v[0]), flat(np.empty_like(w))
    da_i, da_f, da_g, da_o = split_in_four(da)
    tanh_c = flat(np.empty_like(c[0]))
    unprojected, dunprojected = np.empty_like(c[0]), np.empty_like(c[0])
    for t in range(len(padded) - 1, -1, -1):
        hold_backward(padded[t], dh[t + 1], dh[t])
        hold_backward(padded[t], dc[t + 1], dc[t])
        i, f, g, o = split_in_four(gates[t])
        c_old, c_new, dc_old, dc_new = flat(c[t]), flat(c[t + 1]), flat(dc[t]), flat(dc[t + 1])
        for k in range(n):
            tanh_c[k] = tanh(c_new[k])
        if len(w_hr):
            out = flat(unprojected)
            for k in range(n):
                out[k] = o[k] * tanh_c[k]
            affine_backward(w_hr, unprojected, dh[t + 1], dw_hr, dunprojected, scratch)
        dout = flat(dunprojected if len(w_hr) else dh[t + 1])
        # Several short loops: one that touched every array would not be vectorised.
        for k in range(n):
            dc_new[k] += dout[k] * o[k] * (ONE - tanh_c[k] * tanh_c[k])
            da_o[k] = dout[k] * tanh_c[k] * o[k] * (ONE - o[k])
        for k in range(n):
            da_i[k] = dc_new[k] * g[k] * i[k] * (ONE - i[k])
            da_g[k] = dc_new[k] * i[k] * (ONE - g[k] * g[k])
        for k in range(n):
            da_f[k] = dc_new[k] * c_old[k] * f[k] * (ONE - f[k])
            dc_old[k] += dc_new[k] * f[k]
        affine_backward(w, v[t], da, dw, dv, scratch)
        add_to(dh[t], dv[:P])
        copy_to(dx[t], dv[P + 1 :])


@kernel
def split_in_four(block: Array) -> tuple[Array, Array, Array, Array]:
    values, n = flat(block), block.size // 4
    return values[:n], values[n : 2 * n], values[2 * n : 3 * n], values[3 * n :]


@kernel
def gru_forward(
    w_rz: Array, w_nx: Array, w_nh: Array, v: Array, padded: Array, reset_after: bool, gates: Array
) -> None:
    """The candidate n has two affine maps, from [1; x] and from [h; 1], since r scales only one.

    `gates` holds r, z, n and the result of the second map.
    """
    H = len(w_nx)
    reset_h = np.ones_like(v[0, : H + 1])
    rh = flat(reset_h[:H])
    for t in range(len(padded)):
        step_gates = gates[t % len(gates)]
        r, z, n, n_from_h = split_in_four(step_gates)
        h, h_new = flat(v[t, :H]), flat(v[t + 1, :H])
        np.dot(w_rz, v[t], step_gates[: 2 * H])
        np.dot(w_nx, v[t, H:], step_gates[2 * H : 3 * H])
        for gate in (r, z):
            for k in range(h.size):
                gate[k] = sigmoid(gate[k])
        if not reset_after:
            for k in range(h.size):
                rh[k] = r[k] * h[k]
        np.dot(w_nh, v[t, : H + 1] if reset_after else reset_h, step_gates[3 * H :])
        for k in range(h.size):
            n[k] = tanh(n[k] + (r[k] if reset_after else ONE) * n_from_h[k])
        for k in range(h.size):
            h_new[k] = (ONE - z[k]) * n[k] + z[k] * h[k]
        hold(padded[t], v[t + 1, :H], v[t, :H])


@kernel
def gru_backward(
    w_rz: Array,
    w_nx: Array,
    w_nh: Array,
    v: Array,
    padded: Array,
    reset_after: bool,
    gates: Array,
    dh: Array,
    dx: Array,
    dw_rz: Array,
    dw_nx: Array,
    dw_nh: Array,
) -> None:
    H = len(w_nx)
    da, dv, scratch = np.empty_like(gates[0]), np.empty_like(v[0]), flat(np.empty_like(w_rz))
    da_r, da_z, da_n, dn_from_h = split_in_four(da)
    reset_h = np.ones_like(v[0, : H + 1])
    rh, drh = flat(reset_h[:H]), flat(dv[:H])
    for t in range(len(padded) - 1, -1, -1):
        hold_backward(padded[t], dh[t + 1], dh[t])
        r, z, n, n_from_h = split_in_four(gates[t])
        h, dh_old, dh_new = flat(v[t, :H]), flat(dh[t]), flat(dh[t + 1])
        for k in range(h.size):
            da_n[k] = dh_new[k] * (ONE - z[k]) * (ONE - n[k] * n[k])
            da_z[k] = dh_new[k] * (h[k] - n[k]) * z[k] * (ONE - z[k])
        for k in range(h.size):
            dh_old[k] += dh_new[k] * z[k]
        if reset_after:
            for k in range(h.size):
                dn_from_h[k] = da_n[k] * r[k]
                da_r[k] = da_n[k] * n_from_h[k] * r[k] * (ONE - r[k])
            affine_backward(w_nh, v[t, : H + 1], da[3 * H :], dw_nh, dv[: H + 1], scratch)
            add_to(dh[t], dv[:H])
        else:
            for k in range(h.size):
                rh[k] = r[k] * h[k]
            affine_backward(w_nh, reset_h, da[2 * H : 3 * H], dw_nh, dv[: H + 1], scratch)
            for k in range(h.size):
                da_r[k] = drh[k] * h[k] * r[k] * (ONE - r[k])
                dh_old[k] += drh[k] * r[k]
        affine_backward(w_nx, v[t, H:], da[2 * H : 3 * H], dw_nx, dv[H:], scratch)
        copy_to(dx[t], dv[H + 1 :])
        affine_backward(w_rz, v[t], da[: 2 * H], dw_rz, dv, scratch)
        add_to(dh[t], dv[:H])
        add_to(dx[t], dv[H + 1 :])
