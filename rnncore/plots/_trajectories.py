from typing import Any

import numpy as np
import plotly.graph_objects as go

from .._checks import one_of, whole_number
from ..analysis import Frame
from ..devices import Array
from ._colouring import colouring
from ._style import INK, SEQUENCE, axis, figure, literal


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
    traces = [_trace(paths, "lines", line={"color": "rgba(140,140,140,0.35)", "width": 1})]
    for group in colours.groups:
        marker = {"color": group.color, "size": dot}
        legend = {"name": literal(group.label), "showlegend": True, "hoverinfo": "name"}
        traces.append(_trace(points[group.members], "markers", marker=marker, **legend))
    if not colours.groups:
        known = np.isfinite(colours.values)
        bar = {"title": {"text": literal(colours.title), "side": "right"}, "thickness": 10}
        scale = {"colorscale": SEQUENCE, "colorbar": bar | {"len": 0.7, "outlinewidth": 0}}
        marker = {"color": colours.values[known], "size": dot, **scale}
        hover = {"hoverinfo": "all", "hovertemplate": "%{marker.color:.4g}<extra></extra>"}
        traces.append(_trace(points[known], "markers", marker=marker, **hover))
    path = points[: time + 1, sequence]
    traces.append(_trace(path, "lines", line={"color": INK, "width": 4 if dims == 3 else 2}))
    head = {"color": INK, "size": 2 * dot, "symbol": "diamond"}
    traces.append(_trace(path[-1:], "markers", marker=head, name="now"))

    reach = 1.05 * projection.extent
    axes = [
        axis(f"axis {k + 1} ({share:.0%})", range=[-reach, reach], nticks=5)
        for k, share in enumerate(projection.explained)
    ]
    title = {"text": literal(colours.title), "side": "top"}
    legend = {"title": title, "itemsizing": "constant", "orientation": "h", "x": 0, "y": 1}
    return figure(
        traces,
        legend=legend | {"yanchor": "bottom", "itemwidth": 30},
        **(_scene(axes) if dims == 3 else _plane(axes)),
    )


def _trace(points: Array, mode: str, **style: Any) -> dict[str, Any]:
    columns = points.reshape(-1, points.shape[-1]).T
    kind = "scatter3d" if len(columns) == 3 else "scattergl"
    plain = {"type": kind, "mode": mode, "showlegend": False, "hoverinfo": "skip"}
    return plain | dict(zip("xyz", columns, strict=False)) | style


def _scene(axes: list[dict[str, Any]]) -> dict[str, Any]:
    scene: dict[str, Any] = {
        "aspectmode": "cube",
        "camera": {"eye": {"x": 1.5, "y": 1.1, "z": 0.7}},
    }
    for name, one in zip("xyz", axes, strict=True):
        scene[f"{name}axis"] = {
            **{key: one[key] for key in ("range", "nticks", "zeroline")},
            "title": {"text": one["title"]["text"]},
            "gridcolor": "rgba(128,128,128,0.35)",
            "showspikes": False,
        }
    return {"scene": scene, "margin": {"l": 0, "r": 0, "t": 32, "b": 0}}


def _plane(axes: list[dict[str, Any]]) -> dict[str, Any]:
    return {"xaxis": axes[0], "yaxis": axes[1] | {"scaleanchor": "x"}}  # true distances
