"""A sweep's learning curves and test scores, with the spread over seeds."""

import itertools
from typing import Any

import numpy as np
import plotly.graph_objects as go

from .._checks import one_of
from ..analysis import Summary
from ._style import (
    CATEGORIES,
    GREY,
    axis,
    cursor,
    figure,
    line,
    literal,
    log_scale,
    note,
    step_axis,
)

_COLORS = (*CATEGORIES[:6], CATEGORIES[7])  # yellow is too faint for a line
_DASHES = ("solid", "dot", "dashdot")


def sweep_curves(summary: Summary) -> go.Figure:
    """Validation loss: a line for the median seed, in a band from the best to the worst."""
    groups = [group for group in summary.groups if group.seeds]
    finite = [group.losses[np.isfinite(group.losses)] for group in groups]
    top = np.concatenate([[summary.baseline_loss], *finite]).max()
    traces: list[dict[str, Any]] = []
    for k, group in enumerate(summary.groups):
        if not group.seeds:
            continue
        color, dash = _COLORS[k % len(_COLORS)], _DASHES[k // len(_COLORS) % len(_DASHES)]
        name, x = literal(group.label), group.steps + 1  # so that step 0 is on the log axis
        losses = np.minimum(group.losses, 10 * top)  # a diverged run leaves through the top
        edge = np.r_[losses.max(axis=0), losses.min(axis=0)[::-1]]
        band = {"fill": "toself", "opacity": 0.2, "showlegend": False, "hoverinfo": "skip"}
        traces += [
            line(name, np.r_[x, x[::-1]], edge, color, 0, fillcolor=color, **band),
            line(name, x, np.median(losses, axis=0), color, 2.5, dash=dash)
            | {"customdata": group.steps, "hovertemplate": "step %{customdata:,}: %{y:.3g}"},
        ]
        traces[-1]["legendgroup"] = traces[-2]["legendgroup"] = str(k)
    last = max((int(group.steps[-1]) for group in groups), default=10)
    traces += [line("baseline", [1, last + 1], [summary.baseline_loss] * 2, GREY, dash="dash")]
    values = np.concatenate([[summary.baseline_loss], *finite])
    low = values[values > 0].min(initial=top or 1)
    return figure(
        traces,
        xaxis=step_axis(last),
        yaxis=axis("validation loss", **log_scale(*np.log10([low / 1.5, (top or 1) * 1.5]))),
    )


def sweep_scores(summary: Summary, score: str | None = None) -> go.Figure:
    """Each seed's test `score` (by default the main one), the median and the baseline."""
    score = next(iter(summary.baselines)) if score is None else score
    baseline = summary.baselines[one_of("score", score, summary.baselines)]
    traces: list[dict[str, Any]] = []
    everything = [baseline]
    for row, (group, color) in enumerate(zip(summary.groups, itertools.cycle(_COLORS))):
        if not group.seeds:
            continue
        values, count = group.scores[score], len(group.seeds)
        everything += values.tolist()
        symbols = ["x" if seed in group.diverged else "circle" for seed in group.seeds]
        dots = {"color": color, "size": 9, "opacity": 0.75, "symbol": symbols}
        tick = {"symbol": "line-ns", "size": 26, "line": {"width": 3, "color": color}}
        rows = row + np.linspace(-0.2, 0.2, count) * (count > 1)  # so that equal scores all show
        hover = "seed %{customdata}: %{x:.4g}<extra></extra>"
        traces += [
            {"x": values, "y": rows, "mode": "markers", "marker": dots}
            | {"customdata": group.seeds, "hovertemplate": hover},
            {"x": [np.median(values)], "y": [row], "mode": "markers", "marker": tick}
            | {"hovertemplate": "median %{x:.4g}<extra></extra>"},
        ]
    # A point that cannot be seen keeps the baseline in view.
    invisible: dict[str, Any] = {"x": [baseline], "y": [0], "opacity": 0, "hoverinfo": "skip"}
    labels = [literal(group.label, 30) for group in summary.groups]
    is_wide = 0 < 30 * min(everything) < max(everything)
    return figure(
        [*traces, invisible],
        xaxis=axis(f"test {score.replace('_', ' ')}", type="log" if is_wide else "linear"),
        yaxis=axis(
            tickvals=list(range(len(labels))),
            ticktext=labels,
            range=[len(labels) - 0.5, -0.5],
            automargin=True,
            showgrid=False,
        ),
        shapes=[cursor(baseline)],
        annotations=[note("● a seed    ✕ diverged    | median    ┊ baseline")],
        showlegend=False,
    )
