"""What the time loops of all cells share.

Arrays are [steps, sequences, units], with an axis before that for gates. The units are padded to
whole vectors; a product sums over the real ones only, so the padding never reaches a result.
`h[t + 1]` is the state that step t makes, and `dh[t + 1]` its gradient. An array that is indexed
`t % length` has few steps when the rest need not be kept. `padded` [steps, sequences, 1] marks the
steps that a sequence lacks, and has no steps if there are none; nor has `dx` if it is not wanted.

For each gate, `w` and `dw` stack the rows b_ih, b_hh, W_ihᵀ and W_hhᵀ. The backward pass takes
the two matrices untransposed. It collects `da` for a chunk of steps before it adds to `dw`.
"""

from ...devices import Array
from .compiling import inlined, part
from .products import sum_of_products
from .vectors import flushed, lanes, load, store, transposed, zeros


@inlined
def vectors_in(array: Array) -> range:
    """Where each vector of a row starts."""
    return range(0, array.shape[-1], lanes(array))


@inlined
def is_padding(padded: Array, t: int, b: int) -> bool:
    return len(padded) > 0 and padded[t, b, 0]


@part
def product(out: Array, start: Array, a: Array, w: Array) -> None:
    """out = start + a @ w"""
    sum_of_products(out, start, a[None, :], w[None, :])  # Numba 0.61 needs the colons


@part
def hold(new: Array, old: Array, padded: Array, t: int) -> None:
    """Sequences without this step keep their state."""
    for b in range(len(new) if len(padded) else 0):
        if padded[t, b, 0]:
            for j in vectors_in(new):
                store(new, (b, j), load(old, (b, j)))


@part
def add_output_gradient(dh_new: Array, dh_old: Array, dy: Array, padded: Array, t: int) -> None:
    """Complete dh_new, and start dh_old. For a sequence without this step, it all passes by.

    A vanishing gradient is flushed to zero once it leaves the dtype's range. Otherwise it may
    linger among the denormal numbers, on which many processors are a hundred times slower.
    """
    for b in range(len(dh_new)):
        passes_by = is_padding(padded, t, b)
        for j in vectors_in(dh_new):
            total = flushed(load(dh_new, (b, j)) + load(dy, (t, b, j)))
            store(dh_new, (b, j), zeros(dy) if passes_by else total)
            store(dh_old, (b, j), total if passes_by else zeros(dy))


@part
def add_gradients(dw: Array, x: Array, da_x: Array, h: Array, da_h: Array) -> None:
    """For one gate, whose a_x = W_ih x + b_ih and a_h = W_hh h + b_hh, over the steps of da."""
    dw_x, dw_h = dw[2 : 2 + x.shape[2]], dw[2 + x.shape[2] :]
    sum_of_products(dw_x, dw_x, transposed(x), da_x)
    sum_of_products(dw_h, dw_h, transposed(h), da_h)
    for j in vectors_in(dw):
        db_x = db_h = zeros(dw)
        for t in range(len(da_x)):
            for b in range(da_x.shape[1]):
                db_x += load(da_x, (t, b, j))
                db_h += load(da_h, (t, b, j))
        store(dw, (0, j), load(dw, (0, j)) + db_x)
        store(dw, (1, j), load(dw, (1, j)) + db_h)
