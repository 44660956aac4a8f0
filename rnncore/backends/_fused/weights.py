"""A pass's weights in one array, as the kernels want them, and their gradients back again."""

import numpy as np

from ...devices import Array
from .._contract import Weights
from .compiling import Kernel
from .vectors import store


def pack(weights: Weights, w: Array) -> Array:
    """Into zeros: for each gate, the rows b_ih, b_hh, W_ihᵀ and W_hhᵀ."""
    w_ih, w_hh = weights["weight_ih"], weights["weight_hh"]
    if "bias_ih" in weights:
        _gather(w, weights["bias_ih"], weights["bias_hh"], w_ih, w_hh)
    else:
        _gather(w, no_bias := np.zeros(len(w_ih), w.dtype), no_bias, w_ih, w_hh)
    return w


def unpack(dw: Array, weights: Weights) -> Weights:
    """The gradient of `pack`."""
    ih_shape, dtype = weights["weight_ih"].shape, dw.dtype
    dw_ih, dw_hh = np.empty(ih_shape, dtype), np.empty(weights["weight_hh"].shape, dtype)
    db_ih, db_hh = np.empty(ih_shape[0], dtype), np.empty(ih_shape[0], dtype)
    _scatter(dw, db_ih, db_hh, dw_ih, dw_hh)
    if "bias_ih" not in weights:
        return {"weight_ih": dw_ih, "weight_hh": dw_hh}
    return {"weight_ih": dw_ih, "weight_hh": dw_hh, "bias_ih": db_ih, "bias_hh": db_hh}


@Kernel
def _gather(w: Array, b_ih: Array, b_hh: Array, w_ih: Array, w_hh: Array) -> None:
    H, inputs = len(w_ih) // len(w), w_ih.shape[1]
    for row in range(len(w_ih)):
        gate, j = row // H, row % H
        store(w, (gate, 0, j), b_ih[row])
        store(w, (gate, 1, j), b_hh[row])
        for k in range(inputs):
            store(w, (gate, 2 + k, j), w_ih[row, k])
        for k in range(w_hh.shape[1]):
            store(w, (gate, 2 + inputs + k, j), w_hh[row, k])


@Kernel
def _scatter(w: Array, b_ih: Array, b_hh: Array, w_ih: Array, w_hh: Array) -> None:
    H, inputs = len(w_ih) // len(w), w_ih.shape[1]
    for row in range(len(w_ih)):
        gate, j = row // H, row % H
        store(b_ih, (row,), w[gate, 0, j])
        store(b_hh, (row,), w[gate, 1, j])
        for k in range(inputs):
            store(w_ih, (row, k), w[gate, 2 + k, j])
        for k in range(w_hh.shape[1]):
            store(w_hh, (row, k), w[gate, 2 + inputs + k, j])
