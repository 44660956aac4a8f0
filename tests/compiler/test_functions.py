"""The vector functions, against NumPy and SciPy in higher precision."""

import numpy as np
import pytest
from scipy import special

import rnncore as rc
from rnncore import nn

WIDE = np.r_[np.linspace(-80, 80, 4001), np.linspace(-3, 3, 4001), np.logspace(-30, 0, 301)]
POSITIVE = np.r_[np.logspace(-30, 30, 4001), np.linspace(0.5, 2, 4001)]
FUNCTIONS = {
    "exp": (lambda x: x.exp(), np.exp, WIDE),
    "log": (lambda x: x.log(), np.log, POSITIVE),
    "sqrt": (lambda x: x.sqrt(), np.sqrt, POSITIVE),
    "sigmoid": (lambda x: x.sigmoid(), special.expit, WIDE),
    "softplus": (lambda x: x.softplus(), lambda x: np.logaddexp(x, 0), WIDE),
    "sin": (lambda x: x.sin(), np.sin, np.r_[WIDE, 1000 * WIDE]),
    "cos": (lambda x: x.cos(), np.cos, np.r_[WIDE, 1000 * WIDE]),
    "cube": (lambda x: x**3, lambda x: x**3, WIDE[:8000]),
    "inverse square": (lambda x: x**-2, lambda x: x**-2, POSITIVE[4001:]),
    "power": (lambda x: x**-0.75, lambda x: x**-0.75, POSITIVE[4001:]),
    "gelu": (lambda x: x.gelu(), lambda x: x * special.ndtr(x.astype(float)), WIDE[4001:]),
}
OTHERS = [
    lambda x: x.tanh(),
    lambda x: x.relu(),
    lambda x: x.abs(),
    lambda x: x**0,
    lambda x: rc.maximum(x, 0),
    lambda x: rc.maximum(1, x),
    lambda x: rc.minimum(x, 0),
    lambda x: rc.where(x >= 0, x, 2 * x),
]


def through(function, x, backend="fused"):
    """Its values and its slopes."""
    cell = type("Applying", (nn.Cell,), {"step": lambda self, x, h: function(x)})
    x = rc.tensor(x[None, :, None], requires_grad=True)
    y = nn.Recurrence(cell, 1, 1, dtype=x.dtype, backend=backend)(x)[0]
    y.backward(np.ones(y.shape))
    return y.numpy().ravel(), x.grad.numpy().ravel()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_is_accurate_to_the_last_places(name, dtype):
    ours, exact, x = FUNCTIONS[name]
    y, expected = through(ours, x := x.astype(dtype))[0], exact(x.astype(np.longdouble))
    places = 16 if name == "gelu" else 4  # there exp(-x²/2) magnifies the rounding of x²
    assert (np.abs(y - expected) <= places * np.finfo(dtype).eps * np.abs(expected)).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("function", [entry[0] for entry in FUNCTIONS.values()] + OTHERS)
def test_nan_infinity_zero_and_overflow_give_what_the_tape_gives(function, dtype):
    x = np.array([np.nan, np.inf, 0, 1, -1, 1000, -1000], dtype)
    with np.errstate(all="ignore"):
        y, slopes = through(function, x, "numpy")
    ours = through(function, x)
    np.testing.assert_allclose(ours[0], y, rtol=1e-5)
    np.testing.assert_allclose(ours[1][2:], slopes[2:], rtol=1e-5)
    assert np.isnan(ours[1][0]) == np.isnan(slopes[0])


@pytest.mark.parametrize("function", [lambda x: x.sin(), lambda x: x.cos()])
def test_the_sine_of_a_huge_number_stays_in_range(function):
    assert (np.abs(through(function, np.logspace(5, 38, 999, dtype="float32"))[0]) <= 1).all()


def test_a_kernel_leaves_the_callers_denormals_alone():
    through(lambda x: x.exp(), np.ones(1))
    assert np.finfo(float).tiny / 4 > 0
