"""Fixed and slow points in a view of state space."""

import numpy as np

from ..._checks import whole_number
from ...analysis import FixedPoints, StateSpace
from ...devices import Array
from .._style import BLUE, GREEN, INK, ORANGE, PINK, SKY, VERMILION
from .parts import Trace, scatter, strokes

# Shape as well as colour tells the kinds apart, and each means the same in every figure.
_STABLE, _MARGINAL, _SLOW = (BLUE, "circle"), (SKY, "square-open"), (GREEN, "circle")
_REPELLER = INK, "diamond-open"
_SADDLES = ((ORANGE, "diamond"), (VERMILION, "square"), (PINK, "cross"))  # by unstable modes


def point_traces(space: StateSpace, points: FixedPoints, slow: bool) -> list[Trace]:
    scale, traces = 0.62 if len(space.names) == 3 else 1, []
    if points.escapes.shape[1]:
        stroke = {"color": ORANGE, "width": 2.5 if scale < 1 else 1.2}
        routes = strokes(space(points.escapes))
        traces.append(
            scatter(routes, "lines", line=stroke, name="ways off a saddle", showlegend=True)
        )

    def group(
        name: str, states: Array, look: tuple[str, str], size: float, text: list[str]
    ) -> Trace:
        marker = {"color": look[0], "symbol": look[1], "size": size * scale}
        marker |= {"line": {"width": 2}} if look[1].endswith("open") else {}
        shown = {"name": f"{name} ({len(states)})", "showlegend": True, "hoverinfo": "text"}
        return scatter(space(states), "markers", marker=marker, text=text, **shown)

    if slow and points.slow:
        speeds = enumerate(points.slow.speeds, len(points))
        text = [f"point {k}: slow, moves {speed:.2g} a step" for k, speed in speeds]
        traces.append(group("slow, not fixed", points.slow.states, _SLOW, 7, text))
    labels, kinds = np.array(points.labels), points.kinds
    for label in dict.fromkeys(points.labels):
        members = np.flatnonzero(labels == label)
        saddle = _SADDLES[np.clip(points.unstable_modes[members[0]], 1, 3) - 1]
        looks = {"stable": _STABLE, "marginal": _MARGINAL, "repeller": _REPELLER, "saddle": saddle}
        look = looks[kinds[members[0]]]
        text = [
            f"point {k}: {label}<br>largest |λ| {abs(points.eigenvalues[k, 0]):.4g}"
            for k in members
        ]
        size = 10 if look is not _STABLE else 14 if scale == 1 else 19
        traces.append(group(label, points.states[members], look, size, text))
    return traces


def chosen_point(space: StateSpace, points: FixedPoints, point: int, reach: float) -> list[Trace]:
    point = whole_number("point", point, 0, len(points) + len(points.slow) - 1)
    group, k = (points, point) if point < len(points) else (points.slow, point - len(points))
    place, solid = space(group.states[k]), len(space.names) == 3
    ring = {
        "color": INK,
        "symbol": "circle-open",
        "size": 15 if solid else 26,
        "line": {"width": 2},
    }
    traces = [scatter(place[None], "markers", marker=ring, name=f"point {point}", showlegend=True)]
    directions = group.unstable_directions(k) @ space.weights
    if len(directions):
        ends = place + np.multiply.outer([-reach, reach], directions) / np.linalg.norm(
            space.weights, 2
        )
        stroke = {"color": VERMILION, "width": 7 if solid else 3.5}
        name = "its unstable directions"
        traces.append(scatter(strokes(ends), "lines", line=stroke, name=name, showlegend=True))
    return traces
