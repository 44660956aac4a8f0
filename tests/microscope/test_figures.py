"""Every view of every kind of network gives a valid figure or a reason."""

import contextlib

import numpy as np
import plotly.graph_objects as go
import pytest

import rnncore as rc
from rnncore import analysis, nn, plots
from rnncore.analysis import Specimen


def portraits(specimen):
    points = None
    with contextlib.suppress(analysis.NotApplicable):
        points = analysis.fixed_points(specimen)
    point = 0 if points or (points is not None and points.slow) else None
    yield plots.state_space(analysis.state_space(specimen), points, color="time", point=point)
    flat = analysis.state_space(specimen, "readout" if specimen.head else "units", dims=2)
    yield plots.state_space(flat, points, analysis.flow_field(flat, points), point=point)
    if point is not None:
        yield plots.eigenvalues(points, point)


def pokes(specimen):
    result = analysis.poke(specimen, nudge={specimen.unit_names[0]: 1}, silence=[0])
    return [plots.poke(result), plots.state_space(analysis.state_space(specimen), poke=result)]


def units(specimen):
    seen = analysis.activity(specimen)
    return [plots.heat_maps(seen, time=0), plots.saturation(seen), plots.unit(seen)]


VIEWS = (
    portraits,
    pokes,
    units,
    lambda specimen: [plots.span_match(analysis.match_span(specimen, 0, 0))],
    lambda specimen: [plots.unit_ranking(analysis.rank_units(specimen))],
    lambda specimen: [plots.gradient_flow(analysis.gradient_flow(specimen))],
    lambda specimen: [plots.dependence(analysis.dependence(specimen))],
    lambda specimen: [plots.spectrum(analysis.spectrum(specimen))],
    lambda specimen: [plots.lyapunov(analysis.lyapunov(specimen, 32))],
)


def figures(specimen):
    drawn = []
    for view in VIEWS:
        with contextlib.suppress(analysis.NotApplicable):
            drawn.extend(view(specimen))
    assert len(drawn) >= 9
    for figure in drawn:
        go.Figure(figure.to_dict())  # runs Plotly's checks
        assert figure.layout.meta.strip().endswith((".", "?"))
    return drawn


@pytest.mark.parametrize(
    "task",
    [
        name if name in ("parity", "flipflop") else pytest.param(name, marks=pytest.mark.slow)
        for name in rc.data.TASKS
        if name not in [f"tomita{k}" for k in range(2, 8)]
    ],
)
def test_every_task(task):
    figures(Specimen(rc.Run(task, hidden_size=4, seed=0)))


@pytest.mark.slow
def test_every_layer(layer):
    figures(Specimen(layer))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"layer": 0}, {"direction": "reverse"}])
def test_a_bidirectional_stack(options):
    run = rc.Run("vowels", hidden_size=3, num_layers=2, bidirectional=True, seed=0)
    figures(Specimen(run, **options))


@pytest.mark.parametrize(
    ("recurrent", "driving"), [([[0.0]], [[0.0]]), ([[1e30, 1], [1, 1e30]], [[1.0], [1.0]])]
)
def test_dead_and_overflowing_networks(elman, recurrent, driving):
    specimen = Specimen(elman(recurrent, driving, "relu"))
    figures(specimen)
    assert bool(specimen.notes) == (len(recurrent) == 2)


@pytest.mark.slow
def test_one_unit_one_step_and_a_diverged_run():
    figures(Specimen(nn.LSTM(1, 1, seed=0), [[1.0]]))
    figures(Specimen(nn.GRU(1, 1, seed=0)))
    with pytest.warns(UserWarning, match="diverged"):
        run = rc.train("sine", cell="relu", lr=100, clip=0, backend="numpy", seed=0)
    figures(Specimen(run))
    go.Figure(plots.gradient_flow(analysis.gradient_history(run)).to_dict())


@pytest.mark.slow
def test_users_names_stay_text():
    values = np.random.default_rng(0).normal(size=(90, 2))
    task = rc.data.Forecast(rc.data.Table(["<i>$x$", "<i>y"], values), target="<i>y")
    own = Specimen(nn.GRU(2, 3, seed=0), task.table)
    for figure in figures(Specimen(rc.Run(task, hidden_size=3, seed=0))) + figures(own):
        assert "<i>" not in str(figure.to_dict()) and "$x" not in str(figure.to_dict())


def test_fixed_points_are_drawn_where_they_are(flipflop):
    space, points = analysis.state_space(flipflop, "readout", 2), analysis.fixed_points(flipflop)
    traces = {trace.name: trace for trace in plots.state_space(space, points).data}
    stable = traces["stable (4)"]
    np.testing.assert_allclose(np.abs([stable.x, stable.y]), 1, atol=0.1)


def test_cells_stand_side_by_side_with_their_stages(flipflop):
    untrained = rc.Run(flipflop.task, cell="lstm", seed=0)
    figure = plots.gradient_flow(*map(analysis.gradient_history, [flipflop, untrained]))
    assert [note.text for note in figure.layout.annotations] == [
        "steps back",
        "<b>RNN</b>",
        "<b>LSTM</b>",
    ]
    shown = [trace.name for trace in figure.data if trace.showlegend]
    assert shown == ["before training", "during", "after", "before training, c"]
