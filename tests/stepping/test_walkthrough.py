"""The walk-through's numbers, against its own formulas, finite differences, layers and PyTorch."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rnncore as rc
from rnncore.analysis._walkthrough import notation, rules, source
from rnncore.backends._numpy import cells

CELLS = ["rnn", "gru", "lstm"]
FUNCTIONS = {"tanh": np.tanh, "sum": np.sum, "sigmoid": lambda a: 1 / (1 + np.exp(-a))}


def random_walk(cell, seed, steps=4, inputs=3, units=2):
    rng = np.random.default_rng(seed)
    layer = getattr(rc.nn, cell.upper())(inputs, units, dtype="float64", backend="numpy", seed=seed)
    targets = rng.normal(size=(steps, units))
    targets[rng.permutation(steps)[: rng.integers(steps)]] = np.nan
    data = {"inputs": rng.normal(size=(steps, inputs)), "targets": targets}
    return rc.analysis.walkthrough(cell, weights=layer.state_dict(), **data), layer


def value(walk, name, time):
    (found,) = [e.value for e in walk.equations if (e.name, e.time) == (name, time)]
    return found


@pytest.mark.parametrize("cell", CELLS)
@settings(max_examples=6, derandomize=True, deadline=None)
@given(seed=st.integers(0, 999), sizes=st.tuples(*[st.integers(1, 4)] * 3))
def test_each_formula_gives_the_engines_value_and_so_does_nudging(cell, seed, sizes):
    for equation in random_walk(cell, seed, *sizes)[0].equations:
        by_formula = eval(equation.formula.split(" = ")[1], FUNCTIONS | equation.values)
        np.testing.assert_allclose(equation.value, by_formula, 1e-12, 1e-14, strict=True)
        assert equation.backward == equation.name.startswith("d")
        if equation.backward:
            np.testing.assert_allclose(equation.finite_difference, equation.value, atol=2e-8)
        assert equation.agrees


@pytest.mark.parametrize("cell", CELLS)
def test_it_equals_a_layer_exactly_and_its_shares_add_up(cell):
    walk, layer = random_walk(cell, 0)
    outputs, scored = layer(walk.inputs[:, None])[0], ~np.isnan(walk.targets[:, :1])
    loss = rc.nn.mse_loss(outputs, walk.targets[:, None], scored)
    loss.backward()
    assert walk.loss == loss.item()
    for name, gradient in walk.gradients.items():
        np.testing.assert_array_equal(gradient, getattr(layer, f"{name}_l0").grad.numpy())
    np.testing.assert_array_equal(value(walk, "dW_hh", 1), walk.gradients["weight_hh"])
    for equation in (e for e in walk.equations if e.name in ("dW_hh", "dW_ih", "db_ih")):
        assert list(equation.shares) == list(range(4, equation.time - 1, -1))
        np.testing.assert_array_equal(sum(equation.shares.values()), equation.value)


@pytest.mark.parametrize("cell", CELLS)
def test_states_and_gradients_match_pytorch(cell):
    torch = pytest.importorskip("torch")
    walk, _ = random_walk(cell, 1)
    step = getattr(torch.nn, f"{cell.upper()}Cell")(3, 2, dtype=torch.float64)
    step.load_state_dict({name: torch.tensor(weight) for name, weight in walk.weights.items()})
    x, state, seen = torch.tensor(walk.inputs, requires_grad=True), None, []
    for t in range(4):
        state = step(x[t : t + 1], state)
        seen.append(state[0] if cell == "lstm" else state)
        seen[-1].retain_grad()
    scored = ~np.isnan(walk.targets[:, 0])
    loss = torch.nn.functional.mse_loss(torch.cat(seen)[scored], torch.tensor(walk.targets[scored]))
    loss.backward()
    pairs = [(walk.loss, loss)]
    pairs += [(walk.gradients[name], weight.grad) for name, weight in step.named_parameters()]
    for t, h in enumerate(seen):
        theirs = {"h": h, "dh": torch.zeros_like(h) if h.grad is None else h.grad, "dx": x.grad[t]}
        pairs += [(value(walk, name, t + 1), wanted) for name, wanted in theirs.items()]
    for ours, wanted in pairs:
        np.testing.assert_allclose(np.ravel(ours), wanted.detach().numpy().ravel(), atol=1e-14)


def test_a_wrong_gradient_in_the_engine_shows(monkeypatch):
    def forgetting_the_slope(w, x, state):
        new_state, gates, backward = cells.elman(w, x, state, relu=False)
        return new_state, gates, lambda d, dw: backward((d[0] / (1 - new_state[0] ** 2),), dw)

    monkeypatch.setitem(cells.STEPS, "tanh", forgetting_the_slope)
    wrong = next(e for e in rc.analysis.walkthrough().equations if e.name == "da")
    assert not wrong.agrees
    assert "They differ" in wrong.to_html()


def test_every_source_line_is_found_where_it_says():
    every = [
        rules.LOSS,
        rules.FROM_LOSS,
        *sum([*rules.FORWARD.values(), *rules.BACKWARD.values()], ()),
    ]
    for rule in every:
        assert rule.places
        for place in rule.places:
            line = source.find(place)
            assert line, f"The engine no longer has exactly one line {place!r}."
            text = (Path(rc.__file__).parents[1] / line.file).read_text("utf-8")
            assert text.splitlines()[line.number - 1].strip() == line.text
    assert source.find("lstm: da_") is source.find("lstm: no such line") is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"cell": "relu"}, "cell must be one of rnn, gru, lstm"),
        ({"inputs": [1, 1e300, 0]}, "inputs must hold numbers from −100 to 100, but one is 1e+300"),
        ({"inputs": [1, np.nan, 0]}, "one is missing"),
        ({"inputs": ["1", "2"]}, "inputs must be an array of real numbers"),
        ({"inputs": [1j]}, "real numbers"),
        ({"inputs": []}, "1 to 8 steps"),
        ({"inputs": np.zeros(9)}, "1 to 8 steps"),
        ({"targets": np.zeros((2, 2))}, "with 3 steps"),
        ({"targets": np.full((3, 2), np.inf)}, "one is inf"),
        ({"targets": np.full((3, 2), np.nan)}, "one needs all"),
        ({"targets": [[0, np.nan], [0, 0], [0, 0]]}, "every unit or for none"),
        ({"weights": {"weight_hh": np.eye(3)}}, "weight_hh must have shape (2, 2)"),
        ({"weights": {"weight_hh_l1": np.eye(2)}}, "a weight's name must be one of"),
    ],
)
def test_bad_numbers_are_refused_with_the_cause(arguments, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        rc.analysis.walkthrough(**arguments)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("size", [100, -100, 0, 1e-300])
def test_the_most_extreme_numbers_allowed_still_display(cell, size):
    usual = rc.analysis.walkthrough(cell)
    weights = {name: np.full_like(weight, size) for name, weight in usual.weights.items()}
    walk = rc.analysis.walkthrough(
        cell, weights=weights, inputs=[size] * 3, targets=[[size] * 2] * 3
    )
    assert all(e.agrees and not re.search(r">−?(nan|inf)", e.to_html()) for e in walk.equations)


def test_numbers_and_names_read_as_they_should():
    values = [0.5, -0.0, 0.1 + 0.2, -0.45678, 0.012345, -2.14e-7, 123456.0]
    assert list(map(notation.number, values)) == [
        "0.5",
        "0",
        "0.3",
        "−0.457",
        "0.0123",
        "−2.1e−7",
        "1.2e5",
    ]
    assert notation.symbol("h_prev.T", 3) == "<i>h</i><sub>2</sub><sup>T</sup>"
    assert notation.symbol("da_f", 3) == "<i>da</i><sub>f,3</sub>"
    # What step 3 passes back is what step 2 receives.
    assert notation.symbol("dh_prev", 3) == notation.symbol("dh_later", 2)


@pytest.mark.parametrize("cell", CELLS)
def test_the_diagram_highlights_each_equation_and_gives_nothing_away(cell):
    walk = rc.analysis.walkthrough(cell, inputs=[1, -1], targets=[[np.nan] * 2, [0.3, 0.9]])
    loss = notation.number(walk.loss)
    for index, equation in enumerate(walk.equations):
        boxes = rc.plots.walkthrough(walk, index).to_dict()["layout"]["annotations"]
        (current,) = [box["text"] for box in boxes if box.get("borderwidth") == 2]
        assert notation.symbol(equation.name, equation.time) in current
        assert notation.number(equation.value[0, 0]) in current
        shows_loss = any(box["text"] == f"<i>L</i><br>{loss}" for box in boxes)
        assert shows_loss == (equation.backward or equation.name == "L")
    figure = rc.plots.walkthrough(walk, close_up=True)
    type(figure)(figure.to_dict())  # Plotly's own checks
    with pytest.raises(ValueError, match="index must be from"):
        rc.plots.walkthrough(walk, len(walk.equations))


def test_a_masked_target_is_no_target_and_a_masked_input_is_refused():
    targets = np.ma.masked_equal([[9, 9], [9, 9], [1, 0]], 9)
    without = rc.analysis.walkthrough("rnn", targets=[[np.nan] * 2, [np.nan] * 2, [1, 0]])
    assert rc.analysis.walkthrough("rnn", targets=targets).loss == without.loss
    with pytest.raises(ValueError, match="one is missing"):
        rc.analysis.walkthrough("rnn", inputs=targets[:, 0])
