import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rnncore as rc

FILES = Path(__file__).parents[1] / "files" / "runs"
OPTIONS = {"hidden_size": 3, "steps": 60, "batch_size": 4, "seed": 1, "num_layers": 2}


def saved(run):
    buffer = io.BytesIO()
    run.save(buffer)
    return buffer.getvalue()


def edited(change):
    """The version 1 sample after `change(record, arrays)`."""
    with np.load(FILES / "v1-forecast.npz") as file:
        arrays = dict(file)
    record = json.loads(arrays["record.json"].tobytes())
    change(record, arrays)
    buffer = io.BytesIO()
    np.savez(buffer, **arrays | {"record.json": np.frombuffer(json.dumps(record).encode(), "u1")})
    return buffer.getvalue()


def private_table():
    values = np.c_[np.cos(np.arange(80)), np.full(80, 1234.5)]
    values[[0, 30], 0] = np.nan
    return rc.data.Table(["température", "salary"], values, np.arange(80).astype("M8[D]"), ["Hi."])


@pytest.mark.parametrize("stop", [0, 27, 60])
@pytest.mark.parametrize("task", [*rc.data.TASKS, "table"])
def test_a_reopened_run_resumes_exactly(tmp_path, task, stop):
    task = rc.data.Forecast(private_table(), "température", 3) if task == "table" else task
    run = rc.Run(task, dropout=0.2, **OPTIONS).resume(stop)
    run.save(tmp_path / "a run.npz")
    reopened = rc.load(tmp_path / "a run.npz")
    assert (reopened.message, reopened.metrics) == (run.message, run.metrics)
    assert reopened.to_python() == run.to_python()
    for one in (run, reopened):
        one.resume(70 - stop)
    np.testing.assert_equal(reopened.history, run.history)
    np.testing.assert_equal(reopened.model.state_dict(), run.model.state_dict())
    np.testing.assert_equal([vars(s) for s in reopened.snapshots], [vars(s) for s in run.snapshots])


def test_a_diverged_run_reopens_as_diverged():
    run = rc.Run("flipflop", cell="relu", lr=1e6, seed=0).resume()
    assert "diverged" in rc.load(saved(run)).message == run.message


def test_only_the_column_that_was_used_is_saved():
    run = rc.Run(rc.data.Forecast(private_table(), "température"))
    with np.load(io.BytesIO(saved(run)), allow_pickle=False) as file:
        assert not any((file[name] == 1234.5).any() for name in file if name != "task/times")
        assert b"salary" not in file["record.json"].tobytes()


@pytest.mark.parametrize("name", ["v1-flipflop", "v1-forecast"])
def test_released_files_open_and_train_on(name):
    expected = json.loads((FILES / "expected.json").read_text("utf-8"))[name]
    run = rc.load(FILES / f"{name}.npz")
    assert (run.step, len(run.snapshots)) == (expected["step"], expected["snapshots"])
    assert run.metrics == pytest.approx(expected["metrics"], 1e-4)
    assert run.resume().history[-1] == pytest.approx(expected["last_loss"], 1e-3)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(file, **_):
        file.write(b"half of it")
        raise OSError("No space left on device")

    run, path = rc.Run("sine", **OPTIONS), tmp_path / "run.npz"
    run.save(path)
    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        run.resume(2).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert rc.load(path).step == 0


def test_a_run_from_a_machine_with_another_back_end_opens(monkeypatch):
    monkeypatch.setattr("rnncore.backends._select.why_no_gpu", lambda: "There is none.")
    with pytest.warns(UserWarning, match='will use backend="auto"'):
        run = rc.load(edited(lambda record, _: record["settings"].update(backend="cudnn")))
    assert run.resume().status == "finished"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r, a: r.update(version=99), "version 99.*upgrade"),
        (lambda r, a: r.update(kind="recording"), "kind is 'recording'"),
        (lambda r, a: a.pop("history"), "lacks 'history'"),
        (lambda r, a: r["settings"].update(hidden_size=10**8), "hidden_size must be"),
        (lambda r, a: r["settings"].update(hidden_size=4), "expected rnn.weight_ih_l0 of shape"),
        (lambda r, a: r.update(snapshots=[]), "damaged"),
        (lambda r, a: r.update(kept_step=-4), "do not match its history"),
        (lambda r, a: a.update(history=np.array([print], object)), "not an array of numbers"),
        (lambda r, a: a.update({"task/level_scale": np.array(0.0)}), "scaling"),
    ],
)
def test_files_that_do_not_add_up_are_refused(change, message):
    with pytest.raises(rc.FormatError, match=message):
        rc.load(edited(change))


def test_other_files_are_refused(monkeypatch):
    weights, boastful = io.BytesIO(), io.BytesIO()
    np.savez(weights, weight=np.zeros(3))
    with zipfile.ZipFile(boastful, "w") as archive, archive.open("record.json.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
        np.lib.format.write_array_header_1_0(member, header)
    for content, message in [
        (b"", "not an RNN Lab run"),
        (b"Month,Sales\n", "not an RNN Lab run"),
        (weights.getvalue(), "an archive, but not"),
        (boastful.getvalue(), "of the size it claims"),
    ]:
        with pytest.raises(rc.FormatError, match=message):
            rc.load(content)
    monkeypatch.setattr("rnncore.formats._archive.MAX_BYTES", 1000)
    with pytest.raises(rc.FormatError, match="above the limit"):
        rc.load(FILES / "v1-forecast.npz")


@settings(max_examples=200)
@given(where=st.floats(0, 1, exclude_max=True), byte=st.none() | st.integers(0, 255))
def test_a_damaged_file_is_refused_or_unharmed(where, byte):
    content = bytearray((FILES / "v1-forecast.npz").read_bytes())
    original, at = rc.load(bytes(content)), int(where * len(content))
    content[at : None if byte is None else at + 1] = b"" if byte is None else [byte]
    try:
        run = rc.load(bytes(content))
    except rc.FormatError:
        return
    np.testing.assert_equal(run.forecast(), original.forecast())
    np.testing.assert_equal(run.task.times, original.task.times)
