"""The Step through page. Its tables and keys are tested in a browser."""

import numpy as np
import pytest
from pages import press, ran, words
from streamlit.testing.v1 import AppTest

import rnncore as rc


def page(**url):
    app = AppTest.from_string("from rnncore_app.pages import step\nstep.show()")
    app.default_timeout = 120
    app.query_params.update(url)
    return ran(app)


def link(app):
    return {name: "".join(value) for name, value in app.query_params.items()}


def shows(app, equation):
    body = equation.to_html().split("</style>")[1]
    return any(body in element.proto.body for element in app.get("html"))


def test_it_steps_both_ways_and_jumps():
    app, equations = page(), rc.analysis.walkthrough().equations
    assert app.button(key="step_previous").disabled
    assert shows(press(press(press(app, "Next"), "Next"), "Previous"), equations[1])
    assert app.code[0].value == equations[1].source[0].text
    assert link(app) == {"cell": "rnn", "at": "2"}
    jump = app.selectbox[0]
    assert shows(ran(jump.set_value(jump.options[-1])), equations[-1])
    assert app.button(key="step_next").disabled


def test_another_cell_or_loss_keeps_the_place():
    app = page(at="18")
    before = rc.analysis.walkthrough().equations[17]
    ran(app.segmented_control(key="step_loss").set_value("last"))
    assert app.selectbox[0].value.endswith(f"step {before.time}: {before.title}")
    ran(app.segmented_control(key="step_cell").set_value("lstm"))
    assert f"Backward, step {before.time}" in app.selectbox[0].value


def test_a_link_carries_the_numbers_and_the_python_repeats_them(monkeypatch):
    url = {"cell": "gru", "at": "20", "loss": "last", "inputs": "2.0,0.1,-3.0"}
    url["bias_hh"] = "1.0,2.0,3.0,4.0,5.0,1e-09"
    app, program = page(**url), {}
    monkeypatch.setattr("plotly.graph_objects.Figure.show", lambda figure: None)
    exec(app.code[-1].value, program)
    walk = program["walk"]
    assert link(app) == url
    assert walk.inputs.ravel().tolist() == [2, 0.1, -3]
    assert walk.weights["bias_hh"][-1] == 1e-9
    assert np.isnan(walk.targets[:2]).all()
    assert shows(app, walk.equations[19])
    assert link(press(app, "Reset numbers")) == {"cell": "gru", "at": "20", "loss": "last"}


def test_each_cell_keeps_its_own_numbers():
    app = page(inputs="2,2,2")
    assert "inputs" not in link(ran(app.segmented_control(key="step_cell").set_value("gru")))
    assert "inputs" in link(ran(app.segmented_control(key="step_cell").set_value("rnn")))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("cell", "**x**", "cell must be one of"),
        ("at", "99", "at must be from 1 to 31"),
        ("inputs", "1,2", "inputs must be 3 numbers"),
        ("weight_hh", "1,2,3,1e999", "one is inf"),
        ("targets", "nan,nan,0,0,0,0", "one is missing"),
    ],
)
def test_a_bad_part_of_a_link_is_ignored_with_its_cause(name, text, cause):
    app = page(**{name: text, "bias_ih": "1,2"})
    assert cause in words(app)
    assert link(app) == {"cell": "rnn", "at": "1", "bias_ih": "1.0,2.0"}
