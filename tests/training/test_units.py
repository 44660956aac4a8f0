"""Own arrays are learned in any units and answered in those, and counts are not classes."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rnncore as rc
from rnncore.data import Dataset, Sequences

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 6, 2))
WAVES = np.sin(0.4 * np.arange(12) + RNG.uniform(0, 7, (200, 1)))
LETTERS = np.array([*(rc.data.get_task("text").text[:4000]).encode()]).reshape(200, 20)


@pytest.mark.parametrize("has_targets", [False, True])
def test_a_wave_around_1000_is_learned_and_predicted_in_its_units(has_targets):
    x = 1000 + 100 * WAVES
    run = rc.train((x[:, :-1], x[:, -1] if has_targets else None), steps=150, lr=0.03, seed=0)
    predicted = run.predict(x[:, :-2] if not has_targets else x[:, :-1])
    expected = x[:, -1] if has_targets else x[:, -2]
    assert np.abs((predicted if has_targets else predicted[:, -1]) - expected).mean() < 5
    assert "standardised" in " ".join(run.task.notes)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(-1e6, 1e6), st.sampled_from([1e-4, 30, 1e7]), st.booleans())
def test_other_units_give_the_same_run_in_those_units(offset, factor, every_step):
    x = [20 * one[: 2 + k % 5] for k, one in enumerate(X)]
    y = [one.cumsum(axis=0) if every_step else one.sum(axis=0) for one in x]
    moved = [[offset + factor * one / 20 for one in a] for a in (x, y)]
    options = {"steps": 5, "seed": 0, "dtype": "float64", "backend": "numpy"}
    plain, other = rc.train((x, y), **options), rc.train(tuple(moved), **options)
    expected = plain.predict(x[4::5]) / 20
    np.testing.assert_allclose(
        (other.predict(moved[0][4::5]) - offset) / factor, expected, atol=1e-4
    )
    for scores in ("metrics", "baselines"):
        ratio = getattr(other, scores)["mse"] / getattr(plain, scores)["mse"]
        assert ratio == pytest.approx((factor / 20) ** 2, rel=1e-4)


def test_scores_verdicts_and_pictures_are_in_the_user_s_units():
    x, y = 500 + 40 * X, 0.001 * X.sum(axis=1) - 7
    run = rc.train((x, y), steps=20, seed=0)
    training, validation, test = run.task._split.parts
    assert run.metrics["mse"] == pytest.approx(np.mean((run.predict(x[test]) - y[test]) ** 2))
    assert run.baselines["mse"] == pytest.approx(np.mean((y[training].mean(0) - y[test]) ** 2))
    advantage = rc.analysis.evaluate(run).baselines[0].advantage
    assert advantage == pytest.approx(run.baselines["mse"] - run.metrics["mse"])
    frame, shown = rc.analysis.Replay(run, 3).frame(), validation[:3]
    np.testing.assert_allclose(frame.inputs["input 2"], x[shown, :, 1].T)
    np.testing.assert_allclose(frame.targets["output 1"][-1], y[shown, 0])
    np.testing.assert_allclose(frame.predictions["output 1"][-1], run.predict(x[shown])[:, 0])
    assert "scaled" in rc.plots.loss(run).layout.yaxis.title.text


def test_the_scaling_comes_from_the_training_part_and_spares_what_is_near_1():
    x = np.dstack([X[..., 0], 100 * X[..., 1], X[..., 0] > 2])
    task = Sequences(Dataset(x, X[:, 0, 0]))
    seen = x[task._split.training, :, 1]
    np.testing.assert_allclose(task.input_scaling.offset, [0, seen.mean(), 0])
    np.testing.assert_allclose(task.input_scaling.scale, [1, seen.std(), 1])
    assert task.target_scaling is None
    assert Sequences(Dataset(x, X[:, 0, 0]), scale=False).input_scaling is None


COUNTS = RNG.poisson(100, (200, 6))
EVEN = RNG.integers(151, size=(200, 6))


@pytest.mark.parametrize(
    ("inputs", "targets", "symbolic", "objective"),
    [
        (X, COUNTS[:, 0], False, "mse"),
        (X, COUNTS[:, :2], False, "mse"),
        (X, EVEN[:, :2], False, "mse"),
        (X, COUNTS - 100, False, "mse"),
        (X, np.arange(200) * 100, False, "mse"),
        (COUNTS, None, False, "mse"),
        (COUNTS, COUNTS[:, 0] > 100, False, "binary_cross_entropy"),
        ((75 + 75 * WAVES).round().astype(int), None, False, "mse"),
        (X, RNG.integers(26, size=200), False, "cross_entropy"),
        (LETTERS, None, True, "cross_entropy"),
        (EVEN, None, True, "cross_entropy"),
        (EVEN, EVEN[:, ::-1], True, "cross_entropy"),
        (EVEN % 10, EVEN[:, 0] / 2, True, "mse"),
    ],
)
def test_whole_numbers_are_counts_or_names_by_their_look(inputs, targets, symbolic, objective):
    task = Sequences(Dataset(inputs, targets))
    assert (task.symbolic, task.objective) == (symbolic, objective)


def shares(*weights):
    return lambda rng: rng.choice(len(weights), 600, p=np.divide(weights, sum(weights)))


@pytest.mark.parametrize(
    ("draw", "reading"),
    [
        (lambda rng: rng.binomial(30, 0.5, 600), "quantities"),
        (lambda rng: rng.poisson(3, 600), "quantities"),
        (lambda rng: rng.poisson(10, 600), "quantities"),
        (lambda rng: rng.negative_binomial(6, 0.6, 600), "quantities"),
        (lambda rng: rng.permutation(600) % 10, "10 classes"),
        (shares(*[1] * 26), "26 classes"),
        (shares(*1 / np.arange(1, 11)), "10 classes"),
        (shares(50, 25, 12, 8, 5), "5 classes"),
        (shares(2, 5, 80, 3, 10), "5 classes"),
        (shares(10, 80, 10), "3 classes"),
    ],
)
def test_small_counts_are_told_from_classes_and_a_note_says_which(draw, reading):
    for rng in map(np.random.default_rng, range(5)):
        task = Sequences(Dataset(rng.normal(size=(600, 3)), draw(rng)))
        assert (task.objective == "mse") == (reading == "quantities")
        assert f"The targets are whole numbers, read as {reading}." in task.notes[0]


@pytest.mark.parametrize(
    ("inputs", "targets", "option"),
    [
        (X, np.random.default_rng(0).binomial(5, 0.5, 200), "objective"),
        (np.random.default_rng(0).poisson(0.7, (200, 6)), None, "symbols"),
        (X, EVEN, "objective"),
        (X, np.arange(200) % 2 * 2 - 1, "objective"),
        (EVEN, EVEN.mean(axis=1), "symbols"),
        (RNG.zipf(1.3, (200, 50)).clip(max=900) % 900, None, "symbols"),
    ],
)
def test_doubtful_whole_numbers_get_a_question(inputs, targets, option):
    with pytest.raises(rc.AmbiguousData, match="could be either") as doubt:
        rc.Run((inputs, targets))
    assert doubt.value.option == option
    task = Sequences(Dataset(inputs, targets), **{option: doubt.value.choices["Quantities"]})
    assert (task.symbolic, task.objective) == (False, "mse")


@pytest.mark.parametrize(
    "options", [{}, {"scale": False}, {"shuffle": False}, {"groups": EVEN[:, 0] % 20}]
)
def test_the_program_and_the_file_repeat_a_run(options):
    inputs, targets = COUNTS, COUNTS.sum(axis=1)
    run = rc.train(Sequences(Dataset(inputs, targets), **options), steps=3, seed=0)
    run.save(file := io.BytesIO())
    reopened = rc.load(file.getvalue())
    exec(reopened.to_python(), names := {"inputs": inputs, "targets": targets, **options})
    for other in (reopened, names["run"]):
        assert (other.metrics, other.task.notes) == (run.metrics, run.task.notes)
        np.testing.assert_array_equal(other.predict(inputs), run.predict(inputs))
