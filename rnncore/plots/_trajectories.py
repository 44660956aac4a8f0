from typing import Any

import numpy as np
import plotly.graph_objects as go

from .._checks import one_of, whole_number
from ..analysis import Frame
from ..devices import Array
from ._colouring import Colouring, colouring
from ._style import GRID, INK, SEQUENCE, axis, figure, literal

_PATHS = "#A0A0A0"  # opaque: WebGL draws translucent lines slowly, and in the wrong shade


def trajectories(
    frame: Frame, dims: int = 3, color: str = "target", sequence: int = 0, time: int | None = None
) -> go.Figure:
    """Hidden states in 2 or 3 dimensions, coloured by "time", "input" or "target".

    Each dot is one step of one sequence. `sequence` is drawn as a line, up to step `time`.
    """
    projection = frame.projections[one_of("dims", dims, (2, 3))]
    points = projection(frame.states).astype(np.float32)
    steps, sequences, _ = points.shape
    whole_number("sequence", sequence, 0, sequences - 1)
    time = steps - 1 if time is None else whole_number("time", time, 0, steps - 1)
    colours, dot = colouring(frame, color), 3.5 if dims == 3 else 6

    # One trace for all paths, broken by NaN, draws far faster than one for each.
    paths = np.concatenate([points, np.full_like(points[:1], np.nan)]).swapaxes(0, 1)
    traces = [_trace(paths, "lines", line={"color": _PATHS, "width": 1.5 if dims == 3 else 0.4})]
    known = np.isfinite(colours.values)
    traces.append(_trace(points[known], "markers", **_dots(colours, known, dot)))
    path = points[: time + 1, sequence]
    traces.append(_trace(path, "lines", line={"color": INK, "width": 4 if dims == 3 else 2}))
    head = {"color": INK, "size": 2 * dot, "symbol": "diamond"}
    traces.append(_trace(path[-1:], "markers", marker=head, name="now"))

    reach = 1.05 * projection.extent
    axes = [
        axis(f"axis {k + 1} ({share:.0%})", range=[-reach, reach], nticks=5)
        for k, share in enumerate(projection.explained)
    ]
    return figure(
        traces,
        showlegend=False,
        annotations=[_key(colours)] if colours.categories else [],
        **(_scene(axes) if dims == 3 else _plane(axes)),
    )


def _dots(colours: Colouring, known: Array, size: float) -> dict[str, Any]:
    """All dots are one trace, with a key of our own: each extra 3-D trace slows every frame."""
    marker: dict[str, Any] = {"color": colours.values[known], "size": size}
    if not colours.categories:
        bar = {"title": {"text": literal(colours.title), "side": "right"}, "thickness": 10}
        marker |= {"colorscale": SEQUENCE, "colorbar": bar | {"len": 0.7, "outlinewidth": 0}}
        return {
            "marker": marker,
            "hovertemplate": "%{marker.color:.4g}<extra></extra>",
            "hoverinfo": None,
        }
    shades = list(colours.categories.values())
    marker |= {"colorscale": [*shades, shades[-1]], "cmin": 0, "cmax": len(shades)}
    labels = np.array([literal(label) for label in colours.categories])
    return {"marker": marker, "hoverinfo": "text", "text": labels[marker["color"]]}


def _key(colours: Colouring) -> dict[str, Any]:
    entries = [
        f'<span style="color:{shade};font-size:17px">●</span> {literal(label, 10)}'
        for label, shade in colours.categories.items()
    ]
    text = "<br>".join([literal(colours.title), *entries])
    place = {"xref": "paper", "yref": "paper", "x": 1, "y": 0.5, "xanchor": "left", "xshift": 6}
    return {"text": text, "showarrow": False, "align": "left", "font": {"size": 14}} | place


def _trace(points: Array, mode: str, **style: Any) -> dict[str, Any]:
    columns = points.reshape(-1, points.shape[-1]).T
    kind = "scatter3d" if len(columns) == 3 else "scatter"
    plain = {"type": kind, "mode": mode, "showlegend": False, "hoverinfo": "skip"}
    return plain | dict(zip("xyz", columns, strict=False)) | style


def _scene(axes: list[dict[str, Any]]) -> dict[str, Any]:
    scene: dict[str, Any] = {
        "aspectmode": "cube",
        "camera": {"eye": {"x": 1.75, "y": 0.85, "z": 0.6}, "center": {"x": 0, "y": 0, "z": -0.14}},
    }
    for name, one in zip("xyz", axes, strict=True):
        scene[f"{name}axis"] = {
            **{key: one[key] for key in ("range", "nticks", "zeroline")},
            "title": {"text": one["title"]["text"], "font": {"size": 12}},
            "tickfont": {"size": 10},
            "gridcolor": GRID,
            "showspikes": False,
        }
    return {"scene": scene, "margin": {"l": 0, "r": 90, "t": 0, "b": 0}}


def _plane(axes: list[dict[str, Any]]) -> dict[str, Any]:
    true_distances = {"scaleanchor": "x"}
    margin = {"l": 52, "r": 90, "t": 8, "b": 42}
    return {"xaxis": axes[0], "yaxis": axes[1] | true_distances, "margin": margin}
