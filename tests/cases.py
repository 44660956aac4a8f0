"""Random recurrent layers with random inputs and upstream gradients, and ways to compare them."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import rnncore as rc
from rnncore import nn

TOLERANCE = {"float64": 1e-10, "float32": 1e-4}
CELLS = {
    "tanh": ("RNN", {}),
    "relu": ("RNN", {"nonlinearity": "relu"}),
    "gru": ("GRU", {}),
    "gru_reset_before": ("GRU", {"reset_after": False}),
    "lstm": ("LSTM", {}),
    "lstm_projected": ("LSTM", {"proj_size": 2}),
}


def assert_close(actual, expected, tolerance, name=""):
    """Within `tolerance` of the largest expected value."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, name
    error, scale = np.abs(actual - expected).max(), np.abs(expected).max()
    assert error <= tolerance * scale, f"{name}: error {error:.3g} against {scale:.3g}"


def assert_all_close(actual, expected, tolerance):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name], tolerance, name)


def make_layer(cell, input_size=3, hidden_size=4, **options):
    kind, fixed = CELLS[cell]
    return getattr(nn, kind)(input_size, hidden_size, **({"seed": 0} | fixed | options))


def leaf(values, layer):
    return rc.tensor(values, layer.dtype, requires_grad=True, device=layer.device)


def parts(state):
    return list(state) if isinstance(state, tuple) else [state]


def whole(state_parts):
    return tuple(state_parts) if len(state_parts) == 2 else state_parts[0]


@dataclass
class Case:
    cell: str
    options: dict
    dtype: str
    seed: int
    x: np.ndarray
    state: list | None
    lengths: list | None
    upstream: list  # for y, h_n and c_n

    def layer(self, backend, **changes):
        options = self.options | {"dtype": self.dtype, "seed": self.seed} | changes
        return make_layer(self.cell, backend=backend, **options)

    def run(self, layer):
        """Every output and every gradient, by name."""
        x = leaf(self.x, layer)
        state = [leaf(part, layer) for part in self.state or []]
        y, last = layer(x, whole(state) if state else None, lengths=self.lengths)
        outputs = [y, *parts(last)]
        self.loss(outputs).backward()
        leaves = {"x": x, **dict(zip(["h0", "c0"], state, strict=False))}
        leaves |= dict(layer.named_parameters())
        results = dict(zip(["y", "h_n", "c_n"], outputs, strict=False))
        results |= {f"d{name}": value.grad for name, value in leaves.items()}
        assert {(r.dtype, r.device) for r in results.values()} == {(layer.dtype, layer.device)}
        return {name: result.numpy() for name, result in results.items()}

    def traced(self, layer):
        """The trace after a backward pass, and its arrays by name."""
        trace = layer.trace(self.x, self.state and whole(self.state), self.lengths)
        self.loss([trace.output, *parts(trace.state)]).backward()
        arrays = {"h": trace.h, "c": trace.c, "dh": trace.dh, "dc": trace.dc, **trace.gates}
        return trace, {name: array for name, array in arrays.items() if array is not None}

    def loss(self, outputs):
        return sum((out * up).sum() for out, up in zip(outputs, self.upstream, strict=True))

    def time_major(self, array):
        """A [T, B, ·] view of an array that is laid out like the input."""
        if array.ndim == 2:
            return array[:, None]
        return array.swapaxes(0, 1) if self.options["batch_first"] else array

    def padding(self):
        return np.arange(len(self.time_major(self.x)))[:, None] >= np.array(self.lengths)


@st.composite
def cases(draw, cell, dtype="float64", dropout=(0.0,), ragged=None):
    seed = draw(st.integers(0, 2**32))
    rng = np.random.default_rng(seed)
    projected = cell == "lstm_projected"
    # With very few units a whole gradient array can cancel to almost nothing, and then no float32
    # code is within tolerance of it: PyTorch's misses its own float64. Those sizes run in float64.
    fewest_units = 4 if dtype == "float32" else 1 + projected
    steps, batch = draw(st.integers(1, 9)), draw(st.sampled_from([None, 1, 2, 3, 5, 11]))
    options = {
        "input_size": draw(st.integers(1, 5)),
        "hidden_size": draw(st.integers(fewest_units, 9)),
        "num_layers": draw(st.integers(1, 3)),
        "bias": draw(st.booleans()),
        "batch_first": draw(st.booleans()),
        "bidirectional": draw(st.booleans()),
        "dropout": draw(st.sampled_from(dropout)),
    }
    if projected:
        options["proj_size"] = draw(st.integers(1, options["hidden_size"] - 1))
    directions, h_size = 1 + options["bidirectional"], options.get("proj_size")
    sizes = [h_size or options["hidden_size"]] + [options["hidden_size"]] * cell.startswith("lstm")
    batch_axis = [batch] if batch else []
    axes = [*batch_axis, steps] if options["batch_first"] else [steps, *batch_axis]

    def random(*shape):
        return rng.normal(size=shape).astype(dtype)

    def random_state():
        return [random(options["num_layers"] * directions, *batch_axis, size) for size in sizes]

    ragged = draw(st.booleans()) if ragged is None else ragged
    return Case(
        cell,
        options,
        dtype,
        seed,
        x=random(*axes, options["input_size"]),
        state=random_state() if draw(st.booleans()) else None,
        lengths=[draw(st.integers(0, steps)) for _ in range(batch or 1)] if ragged else None,
        upstream=[random(*axes, directions * sizes[0]), *random_state()],
    )


def numerical_slope(function, value, direction, step=1e-6):
    """The derivative of `function` at `value` along `direction`, by central differences."""
    return (function(value + step * direction) - function(value - step * direction)) / (2 * step)


def checked(figure):
    """The figure, after Plotly has validated it and found nothing to rewrite."""
    assert figure.data, "an empty figure"
    again = type(figure)(
        [trace.to_plotly_json() for trace in figure.data], figure.layout.to_plotly_json()
    )
    for ours, theirs in zip(figure.data, again.data, strict=True):
        assert ours.to_plotly_json().keys() == theirs.to_plotly_json().keys()
    return again
