"""The ways to show an outcome, which a lesson picks by name. Each is computed from its runs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol, TypeVar

import plotly.graph_objects as go
import streamlit as st

import rnncore as rc
from rnncore.plots._style import log_scale
from rnncore_app import live
from rnncore_app.text import as_label, explained, score, score_name
from rnncore_app.turns import ANALYSING

T = TypeVar("T")
Picture = tuple[go.Figure, str]  # and a sentence about it


class Outcome(Protocol):
    @property
    def runs(self) -> dict[str, rc.Run]: ...

    def result(self, name: str, analysis: Callable[[rc.Run], T]) -> T: ...


def _scores(outcome: Outcome) -> None:
    rows = {as_label(name): outcome.result(name, _score_rows) for name in outcome.runs}
    baselines = {run.task.baseline_name: name for name, run in outcome.runs.items()}
    table = {f"**{name}**": own for name, (own, _) in rows.items()}
    if len({id(run.task) for run in outcome.runs.values()}) == 1:
        ((words, name),) = baselines.items()
        table[f"Baseline: {as_label(words)}"] = rows[as_label(name)][1]
    else:  # each task has its own
        for name, (own, baseline) in rows.items():
            table[f"**{name}**"] = {k: f"{own[k]} (baseline {baseline[k]})" for k in own}
    columns = dict.fromkeys(column for row in table.values() for column in row)
    cells = {column: [row.get(column, "") for row in table.values()] for column in columns}
    st.table({"On test data": list(table)} | cells, border="horizontal")


def _score_rows(run: rc.Run) -> tuple[dict[str, str], dict[str, str]]:
    return _formatted(run.metrics), _formatted(run.baselines)


def _formatted(scores: Mapping[str, float]) -> dict[str, str]:
    return {score_name(name): score(name, value) for name, value in scores.items()}


def _longer(outcome: Outcome) -> None:
    rows = [
        {"Network": f"**{as_label(name)}**"} | outcome.result(name, _longer_row)
        for name in outcome.runs
    ]
    columns = dict.fromkeys(column for row in rows for column in row)
    st.table({key: [row.get(key, "") for row in rows] for key in columns}, border="horizontal")


def _longer_row(run: rc.Run) -> dict[str, str]:
    longer = run.long_metrics
    if not longer:
        raise rc.analysis.NotApplicable("This task has no longer sequences to test on.")
    name = next(iter(longer))
    scores = {"as in training": run.metrics, "longer": longer, "baseline": run.long_baselines}
    return {f"{score_name(name)}, {kind}": score(name, s[name]) for kind, s in scores.items()}


def _loss(outcome: Outcome) -> None:
    figures = {name: rc.plots.loss(run) for name, run in outcome.runs.items()}
    lows, highs = zip(*(figure.layout.yaxis.range for figure in figures.values()), strict=True)
    for figure in figures.values():  # one scale, or the curves could not be compared
        figure.update_yaxes(log_scale(min(lows), max(highs)))
    said = {name: run.message * (run.status == "diverged") for name, run in outcome.runs.items()}
    _side_by_side("loss", outcome, lambda name: (figures[name], said[name]), 270, "The loss")


def _gradients(
    key: str, analysis: Callable[[rc.Run], rc.analysis.GradientFlow]
) -> Callable[[Outcome], None]:
    def show(outcome: Outcome) -> None:
        flows = [replace(outcome.result(name, analysis), cell=name) for name in outcome.runs]
        figure = rc.plots.gradient_flow(*flows).update_layout(
            showlegend=any(len(f.norms) > 1 for f in flows)
        )
        reading = (
            "How much of the gradient of one late step's loss reaches each earlier state: the "
            "median over sequences, with the middle half shaded."
        )
        _draw(key, (figure, reading), 340, "The gradient's size against time lag")

    return show


def _untrained_flow(run: rc.Run) -> rc.analysis.GradientFlow:
    return rc.analysis.gradient_flow(rc.analysis.Specimen(run, step=0))


def _states(run: rc.Run) -> Picture:
    specimen = rc.analysis.Specimen(run)
    with ANALYSING.turn():
        points = rc.analysis.fixed_points(specimen)
    space = rc.analysis.state_space(specimen)
    return rc.plots.state_space(space, points, slow=False), points.summary


def _predictions(run: rc.Run) -> Picture:
    return rc.plots.predictions(rc.analysis.Replay(run).frame(run.kept_step)), ""


def _automaton(run: rc.Run) -> Picture:
    with ANALYSING.turn():
        machine = rc.analysis.automaton(run)
    return rc.plots.automaton(machine), machine.summary


def _verdict(run: rc.Run) -> Picture:
    evaluation = rc.analysis.evaluate(run)
    return rc.plots.verdict(evaluation), evaluation.verdict


def _forecast(run: rc.Run) -> Picture:
    if not isinstance(run.task, rc.data.Forecast):
        raise rc.analysis.NotApplicable("Only a run on a series has a forecast to draw.")
    return rc.plots.forecast(rc.analysis.backtest(run)), ""


def _each(picture: Callable[[rc.Run], Picture], height: int, alt: str) -> Callable[[Outcome], None]:
    return lambda outcome: _side_by_side(
        picture.__name__, outcome, lambda name: outcome.result(name, picture), height, alt
    )


def _side_by_side(
    key: str, outcome: Outcome, picture: Callable[[str], Picture], height: int, alt: str
) -> None:
    names = list(outcome.runs)
    for k, column in enumerate(st.columns(len(names))):
        with column, st.container(gap="xxsmall"), explained():
            if len(names) > 1:
                st.markdown(f"**{as_label(names[k])}**")
            _draw(f"{key}-{k}", picture(names[k]), height, f"{alt}: {names[k]}")


def _draw(key: str, picture: Picture, height: int, alt: str) -> None:
    figure, sentence = picture
    live.chart(f"lesson-{key}", figure, height, alt, alt)
    if sentence:
        st.caption(as_label(sentence))


VIEWS: dict[str, Callable[[Outcome], None]] = {
    "scores": _scores,
    "longer": _longer,
    "loss": _loss,
    "predictions": _each(_predictions, 320, "One sequence's inputs, targets and predictions"),
    "states": _each(_states, 480, "Trajectories of the hidden state, with fixed points"),
    "gradients": _gradients("gradients", rc.analysis.gradient_flow),
    "untrained_gradients": _gradients("untrained", _untrained_flow),
    "automaton": _each(_automaton, 340, "The automaton inside the network"),
    "verdict": _each(_verdict, 260, "The network's advantage over each baseline"),
    "forecast": _each(_forecast, 340, "The series, its test predictions and the forecast"),
}
