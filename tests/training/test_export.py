"""An exported run turns the user's own numbers into the run's predictions, in other tools."""

import io
import json

import numpy as np
import pytest
from cases import assert_close
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import rnncore as rc
from rnncore import nn


def exported(run, suffix):
    run.export(file := io.BytesIO(), name=f"model{suffix}")
    return file.getvalue()


def session_of(run):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(content := exported(run, ".onnx"), full_check=True)
    return onnxruntime.InferenceSession(content)


def in_pytorch(torch, run, x):
    """The state dict in the plain model that the docs describe. x is [steps, batch, inputs]."""
    ours = run.model.rnn
    sizes = ours.input_size, ours.hidden_size, ours.num_layers
    rnn = getattr(torch.nn, type(ours).__name__)(*sizes, bidirectional=ours.bidirectional)
    head = torch.nn.Linear(run.model.head.in_features, run.model.head.out_features)
    model = torch.nn.ModuleDict({"rnn": rnn, "head": head})
    model.load_state_dict(torch.load(io.BytesIO(exported(run, ".pt"))))
    return head(rnn(torch.tensor(x, dtype=torch.float32))[0]).detach().numpy()


def gestures(offset=1000.0, count=60):
    """A long table whose channels are far from 0, and its sequences. Class b trends upward."""
    rng = np.random.default_rng(0)
    sequences = [
        (rng.normal(size=(steps, 2)) + np.arange(steps)[:, None] * (k % 2)) * [40, 0.01]
        + [offset, -3]
        for k, steps in enumerate(rng.integers(5, 12, count))
    ]
    sequences[0][2:4, 1] = sequences[4][0, 0] = sequences[5][-1] = np.nan
    rows = [f"s{k},{'ab'[k % 2]},{a},{b}" for k, s in enumerate(sequences) for a, b in s]
    return "\n".join(["id,label,force,tilt", *rows]).encode(), sequences


@pytest.mark.parametrize(
    "options", [{"cell": "gru"}, {"cell": "lstm", "bidirectional": True, "num_layers": 2}]
)
@pytest.mark.parametrize(("offset", "dtype"), [(1000.0, "float32"), (1.7e12, "float64")])
def test_a_classifier_gives_its_probabilities_from_the_file_s_numbers(options, offset, dtype):
    table, sequences = gestures(offset)
    task = rc.data.Classify(table, length=9)  # which cuts some of them short
    run = rc.train(task, hidden_size=6, steps=40, seed=0, backend="numpy", **options)
    expected, session = rc.analysis.classify(run, table), session_of(run)
    assert expected.accuracy > 0.9

    alone = [session.run(None, {"input": s[:, None].astype(dtype)})[0][0] for s in sequences]
    assert_close(np.array(alone), expected.probabilities, 1e-4)
    padded = np.zeros((11, len(sequences), 2), dtype)
    for k, sequence in enumerate(sequences):
        padded[: len(sequence), k] = sequence
    lengths = np.array([len(sequence) for sequence in sequences])
    together = session.run(None, {"input": padded, "lengths": lengths})[0]
    assert_close(together, expected.probabilities, 1e-4)
    names = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert names == {"inputs": ["force", "tilt"], "outputs": ["a", "b"]}


def test_empty_cells_that_end_a_row_are_padding():
    rows = 50 + np.random.default_rng(0).normal(size=(30, 8)).round(3)
    rows[::2, 5:] = rows[1, 2] = np.nan
    lines = [",".join(["ab"[k % 3 == 0], *map(str, row)]) for k, row in enumerate(rows)]
    table = "\n".join(lines).replace("nan", "").encode()
    run = rc.train(rc.data.Classify(table), steps=5, seed=0, bidirectional=True, backend="numpy")
    probabilities = session_of(run).run(None, {"input": rows.T[..., None].astype("float32")})[0]
    assert_close(probabilities, rc.analysis.classify(run, table).probabilities, 1e-5)


@pytest.mark.parametrize(("marker", "reading"), [(-9999, {}), (1100.5, {"missing": 1100.5})])
def test_a_marker_in_the_file_is_a_gap_for_the_export_too(marker, reading):
    sequences = gestures()[1]
    sequences[1][1:3, 0] = sequences[2][3, 0] = marker
    rows = [f"s{k},{'ab'[k % 2]},{a},{b}" for k, s in enumerate(sequences) for a, b in s]
    table = "\n".join(["id,label,force,tilt", *rows]).encode()
    task = rc.data.Classify(rc.data.read_table(table, time=False, **reading))
    run = rc.train(task, steps=5, seed=0, backend="numpy")
    probabilities = session_of(run).run(None, {"input": sequences[1][:, None].astype("float32")})[0]
    assert_close(probabilities[0], rc.analysis.classify(run, table).probabilities[1], 1e-4)
    with pytest.raises(rc.FormatError, match="marks gaps with a number"):
        exported(run, ".safetensors")


def test_a_text_classifier_reads_one_hot_characters():
    texts = [f"{'good' if k % 2 else 'awful'} film number {k}" for k in range(30)]
    table = "\n".join(["text,label", *(f"{t},{'np'[k % 2]}" for k, t in enumerate(texts))]).encode()
    run = rc.train(rc.data.Classify(table), hidden_size=4, steps=5, seed=0, backend="numpy")
    probabilities = session_of(run).run(None, {"input": run.task.encode(texts[3])})[0]
    assert_close(probabilities[0], rc.analysis.classify(run, table).probabilities[3], 1e-5)


def test_a_classifier_s_state_dict_holds_its_scaling(torch):
    table, sequences = gestures()
    run = rc.train(rc.data.Classify(table), steps=20, seed=0, bidirectional=True, backend="numpy")
    weights, expected = run.model.state_dict(), rc.analysis.classify(run, table).probabilities
    for k in (1, 2, 3):
        votes = in_pytorch(torch, run, sequences[k][:, None])
        assert_close(softmax(votes.mean(axis=0)[0]), expected[k], 1e-4)
    np.testing.assert_equal(run.model.state_dict(), weights)


@settings(max_examples=30)
@given(
    inputs=st.sampled_from(["vectors", "numbers", "symbols"]),
    targets=st.sampled_from(["next", "vectors", "numbers", "classes", "booleans"]),
    every_step=st.booleans(),
    ragged=st.booleans(),
    bidirectional=st.booleans(),
)
def test_a_run_on_arrays_answers_as_predict_does(
    inputs, targets, every_step, ragged, bidirectional
):
    rng, lengths = np.random.default_rng(0), [3 + k % 4 if ragged else 6 for k in range(20)]

    def drawn(kind, *shape):
        if kind in ("vectors", "numbers"):
            return 500 + 80 * rng.normal(size=shape + (2,) * (kind == "vectors"))
        return rng.integers(0, 3, shape) if kind != "booleans" else rng.random(shape) < 0.5

    x = [drawn(inputs, steps) for steps in lengths]
    y = [drawn(targets, steps) for steps in lengths] if every_step else drawn(targets, 20)
    dataset = rc.data.Dataset(x, None if targets == "next" else y)
    objective = "cross_entropy" if targets == "classes" else None
    task = rc.data.Sequences(dataset, objective, symbols=inputs == "symbols")
    both = bidirectional and every_step and targets != "next"
    run = rc.train(task, hidden_size=3, steps=2, seed=0, backend="numpy", bidirectional=both)

    feed = {"input": dataset.inputs.astype("int64" if inputs == "symbols" else "float32")}
    feed |= {"lengths": np.array(lengths)} if ragged else {}
    *probabilities, raw = session_of(run).run(None, feed)
    expected = run.predict(dataset)
    assert raw.shape == expected.shape
    assert_close(raw, expected, 1e-5)
    squash = {"cross_entropy": [softmax(raw, -1)], "binary_cross_entropy": [expit(raw)], "mse": []}
    np.testing.assert_allclose(probabilities, squash[task.objective], atol=1e-6)


def test_a_state_dict_of_arrays_reads_and_answers_in_their_units(torch):
    x = 1000 + 100 * np.random.default_rng(0).normal(size=(20, 6, 2))
    run = rc.train((x, 5 - x.cumsum(axis=1) / 1e4), cell="lstm", steps=5, seed=0, backend="numpy")
    assert_close(in_pytorch(torch, run, x.swapaxes(0, 1)).swapaxes(0, 1), run.predict(x), 1e-5)
    network = rc.formats.load_network(exported(run, ".safetensors"), name="model.safetensors")
    assert_close(network.predict(x), run.predict(x), 1e-5)


def test_a_generated_task_s_export_is_the_network():
    run = rc.train("adding", steps=2, seed=0, backend="numpy")
    x = run.task.test.x[:, :3].astype("float32")
    assert_close(session_of(run).run(None, {"input": x})[0], run.predict(x), 1e-5)


def test_what_would_answer_wrongly_is_refused_and_writes_nothing(tmp_path):
    x = 1000 + 100 * np.random.default_rng(0).normal(size=(20, 6, 2))
    no_bias = rc.training.Model(nn.GRU(2, 3, bias=False), nn.Linear(3, 2))
    refused = [
        (rc.Run("sunspots"), "model.onnx", "forecast cannot be exported"),
        (rc.Run("sunspots"), "model.safetensors", "forecast cannot be exported"),
        (rc.Run(rc.data.Classify(gestures(1.7e12)[0])), "model.safetensors", "digits"),
        (rc.Run((x, x), model=no_bias), "model.npz", "needs a bias"),
    ]
    for run, name, reason in refused:
        with pytest.raises(rc.FormatError, match=f"{reason}.*save_layer"):
            run.export(tmp_path / name)
    assert not list(tmp_path.iterdir())
