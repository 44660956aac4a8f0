"""The Inspect page, run without a browser."""

import io

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

import rnncore as rc
from rnncore import nn
from rnncore_app._inspect import gradients, machine, poking, scope, states, units
from rnncore_app._job import Job

PLACES = [
    {"look": "states"},
    {"look": "poke"},
    *({"look": "units", "part": part} for part in units.PARTS),
    *({"look": "gradients", "part": part} for part in gradients.PARTS),
    {"look": "machine"},
]


def page():
    import streamlit as st

    from rnncore_app._pages import inspect
    from rnncore_app._train.lab import current_lab

    for slot, job in enumerate(st.session_state.pop("trained", [])):
        current_lab().keep(slot, job)
    inspect.show()


def opened(*runs, **url):
    app = AppTest.from_function(page, default_timeout=120)
    app.session_state.trained = [Job(run) for run in runs]
    app.query_params.update(url)
    return ran(app)


def ran(thing):
    app = thing.run()
    assert not app.exception
    return app


def go(app, **url):
    app.query_params.clear()
    app.query_params.update(url)
    return ran(app)


def words(app):
    kinds = (app.markdown, app.text, app.error, app.warning, app.info, app.caption, app.code)
    return "\n".join(element.value for kind in kinds for element in kind)


def charts(app):
    feeds = (element.proto.json for element in app.get("bidi_component"))
    return [feed for feed in feeds if '"figure"' in feed]


def labelled(widgets, start):
    return next(widget for widget in widgets if widget.label.startswith(start))


def choose(app, label, option):
    box = labelled(app.selectbox, label)
    return ran(box.select_index(next(k for k, text in enumerate(box.options) if option in text)))


def upload(app, label, name, content):
    uploader = labelled(app.get("file_uploader"), label)
    return ran(uploader.set_value((name, content, "application/octet-stream")))


def quick(task, **settings):
    return rc.train(
        task, **{"hidden_size": 3, "steps": 3, "backend": "numpy", "seed": 0} | settings
    )


def saved(save, thing):
    file = io.BytesIO()
    save(file, thing)
    return file.getvalue()


def weights(layer):
    return saved(lambda file, arrays: np.savez(file, **arrays), layer.state_dict())


@pytest.mark.slow
def test_a_first_visit_has_a_picture_and_one_click_gives_the_memories():
    app = opened()
    assert len(charts(app)) == 2 and "Not trained yet" in words(app)
    ran(labelled(app.button, "Train it").click())
    app.session_state.lab.groups["inspect"][0].wait(120)
    assert "8 stable" in words(ran(app))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("flipflop", {"hidden_size": 1}),
        ("reber", {"num_layers": 2, "hidden_size": 1}),
        ("vowels", {"num_layers": 2, "bidirectional": True}),
        ("text", {}),
        ("co2", {"cell": "relu", "hidden_size": 2}),
    ],
)
def test_every_view_has_a_picture_or_a_reason(task, settings):
    app = opened(quick(task, **settings))
    for place in PLACES:
        assert charts(go(app, **place)) or app.info, place
        assert not app.error, place


def test_links_choose_the_view_and_bad_ones_are_explained():
    app = opened(look="gradients", part="dependence", example="parity")
    assert "depends on" in charts(app)[0]
    assert labelled(app.selectbox, "Network").options == ["Parity, 8-unit GRU"]
    go(app, look="**x**", example="nothing")
    assert len(app.error) == 2 and "'**x**'" in "".join(text.value for text in app.text)


def test_the_time_step_is_shared_and_pokes_are_scored_and_undone():
    app = opened(quick("parity"), look="units")
    ran(labelled(app.slider, "Time step").set_value(4))
    go(app, look="poke")
    assert labelled(app.slider, "By how much").label.endswith("t = 4")
    ran(labelled(app.multiselect, "**Silence").set_value([0]))
    assert "Silencing alone" in words(app) and "→" in words(app)
    ran(labelled(app.text_input, "**Type").set_value("01*"))
    assert "'*' is not one of the symbols" in words(app)
    ran(labelled(app.button, "Undo all").click())
    assert "Nothing has changed yet" in words(app) and not app.error


@pytest.mark.slow
def test_one_click_compares_the_three_cells():
    app = opened(quick("parity"), look="gradients")
    ran(labelled(app.button, "Compare").click())
    for job in app.session_state.lab.groups["inspect"]:
        job.wait(60)
    assert [job.run.settings.cell for job in app.session_state.lab.groups["inspect"]] == [
        "rnn",
        "lstm",
    ]
    assert all(cell in charts(ran(app))[0] for cell in ("RNN", "GRU", "LSTM", "during"))
    assert not [button for button in app.button if button.label.startswith("Compare")]


def test_imported_weights_are_asked_about_then_driven_by_noise_a_task_or_a_file():
    app = opened(look="units")
    upload(app, "Open weights", "*mine*.npz", weights(nn.RNN(2, 3, seed=0)))
    assert "tanh or with ReLU" in words(app) and not charts(app)
    choose(app, "Your answer", "ReLU")
    assert "'relu') with no readout, driven by random noise" in words(app) and charts(app)
    assert "held-out sequences" in words(choose(app, "Drive it with", "Adding"))
    assert "Upload sequences" in words(choose(app, "Drive it with", "My own"))
    upload(app, "Sequences", "rows.csv", b"a,b,c\n1,2,3\n4,,6\n7,8,9\n")
    assert "rows of a table" in words(app) and labelled(app.slider, "Time step").max == 2
    upload(app, "Sequences", "x.npy", saved(np.save, np.ones((4, 9, 2))))
    ran(labelled(app.toggle, "Sequences come first").set_value(True))
    assert labelled(app.slider, "Time step").max == 8
    assert "(steps, 2)" in words(upload(app, "Sequences", "y.npy", saved(np.save, np.ones((4, 5)))))
    assert "not a .npy array" in words(upload(app, "Sequences", "z.npy", b"nonsense"))


@pytest.mark.slow
def test_every_view_of_bare_weights():
    app = upload(opened(look="units"), "Open weights", "m.npz", weights(nn.LSTM(2, 3, seed=0)))
    for place in PLACES:
        assert charts(go(app, **place)) or app.info, place


@pytest.mark.slow
def test_a_saved_run_opens_and_a_broken_file_loses_nothing():
    app = opened(quick("sine"), look="units")
    upload(app, "Open weights", "run.npz", saved(lambda file, run: run.save(file), quick("parity")))
    assert "symbol read" in charts(app)[0]
    upload(app, "Open weights", "broken.onnx", b"nonsense")
    assert app.error and len(labelled(app.selectbox, "Network").options) == 3
    assert charts(choose(app, "Network", "Sine"))


@pytest.mark.slow
@pytest.mark.parametrize("view", [states, poking, units, gradients, machine])
def test_the_python_shown_runs(view, monkeypatch):
    shown, run = [], quick("parity", hidden_size=6)
    monkeypatch.setattr("plotly.graph_objects.Figure.show", lambda figure: shown.append(figure))
    monkeypatch.setattr(rc, "train", lambda *_, **__: run)
    exec(view.PYTHON, {"rc": rc, "run": run})
    assert len(shown) == view.PYTHON.count(".show()") > 0


def test_an_analysis_that_does_not_apply_is_not_tried_at_every_rerun(monkeypatch):
    monkeypatch.setattr(scope.st, "session_state", {})
    calls = []

    def refuse():
        calls.append(1)
        raise rc.analysis.NotApplicable("Not on this task.")

    for _ in range(2):
        with pytest.raises(rc.analysis.NotApplicable, match="this task"):
            scope.remembered("key", refuse)
    assert len(calls) == 1
