"""The Experiments page, run without a browser."""

import numpy as np
from pages import opened, press, ran, trained, turn_to, words

import rnncore as rc


def test_the_last_run_is_compared_over_seeds_and_any_result_opens_in_inspect():
    app = trained(opened(task="sine", steps="4", length="9", full_speed="true"))
    turn_to(app, "experiments")
    ran(app.selectbox(key="experiment task").set_value("trained"))
    ran(app.selectbox(key="experiment setting").set_value("hidden_size"))
    press(ran(app.slider(key="experiment seeds").set_value(2)), "Train 6 runs")
    jobs = app.session_state.lab.groups["experiment"]
    for job in jobs:
        job.wait(120)
    table = ran(app).table[0].value.map(lambda cell: cell.replace("\\", ""))
    assert list(table["settings"]) == ["hidden_size=2", "hidden_size=4", "hidden_size=16"]
    alone = [rc.train(rc.data.Sine(9), steps=4, hidden_size=4, seed=seed) for seed in (0, 1)]
    assert table.iloc[1, 1].startswith(f"{np.median([r.metrics['mse'] for r in alone]):.3g} (")
    ran(app.main.selectbox[-1].set_value(jobs[4].id))
    assert "4-unit GRU" in press(app, "Open in Inspect").sidebar.selectbox[0].options[0]


def test_a_value_that_cannot_be_trained_is_explained():
    app = turn_to(opened(), "experiments")
    ran(app.selectbox(key="experiment task").set_value("sine"))
    ran(app.selectbox(key="experiment setting").set_value("bidirectional"))
    assert "already read that step" in words(press(app, "Train 10 runs"))
