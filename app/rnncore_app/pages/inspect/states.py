"""View 1: state space."""

from collections.abc import Hashable

import streamlit as st

import rnncore as rc
from rnncore.plots._style import visible
from rnncore_app.advice import for_page
from rnncore_app.text import as_label, explained

from .results import remembered
from .scope import Scope
from .widgets import draw, heading, kept, named, select, switch

PYTHON = """space = rc.analysis.state_space(run, dims=2)
points = rc.analysis.fixed_points(run)
rc.plots.state_space(space, points, rc.analysis.flow_field(space, points)).show()
rc.plots.eigenvalues(points, 0).show()"""

_MOST_TYPED_INPUTS = 12


def show(scope: Scope) -> None:
    specimen, points, point, slow, flow = scope.specimen, None, None, False, None
    picture, side = st.columns([13, 6], gap="medium")
    with side, st.container(gap="xsmall"):
        held = _held_input(scope)
        with explained():
            points = scope.analyse(rc.analysis.fixed_points, held)
            slow, point = _describe(points, (scope.identity, held))
    with picture, st.container(gap="xsmall"), explained():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            axes, dims = _axes(scope)
            colours = {None: "Nothing", "time": "Time"} | named(specimen.variables)
            color = select("Colour by", "colour", colours, width=170)
        space = scope.analyse(rc.analysis.state_space, axes, dims)
        has_rule = not (specimen.rnn.bidirectional and specimen.layer)
        if len(space.names) < 3 and has_rule:
            call = (scope.identity, "flow", axes, held)
            flow = remembered(
                call, rc.analysis.flow_field, space, held if points is None else points
            )

        figure = rc.plots.state_space(
            space,
            points,
            flow,
            color=color,
            slow=slow,
            point=point,
            sequence=scope.sequence,
            time=scope.time,
        )
        alt = "Trajectories of the hidden state, with fixed points"
        draw("states", figure, "max(420px, 100vh - 350px)", alt, (scope.identity, axes, dims, held))


def _axes(scope: Scope) -> tuple[str | tuple[str, ...], int]:
    specimen, size = scope.specimen, len(scope.specimen.unit_names)
    if size <= 2:  # the picture is the whole state
        return "units", 2
    dims = switch("View", "dims", {3: "3-D", 2: "2-D with flow"})
    kinds = {"pca": "Components", "readout": "Readout", "units": "Units"}
    if not specimen.head:
        del kinds["readout"]
    hint = "The directions in which the state varies most, those that the outputs read, or units."
    kind = switch("Axes", "axes", kinds, help=hint)
    names = specimen.output_names if kind == "readout" else specimen.unit_names
    if kind == "pca" or len(names) <= dims:
        return kind, dims
    state = kept(f"axes-{kind}-{dims}", names[:dims], lambda chosen: set(chosen) <= set(names))
    chosen = st.multiselect("Which", names, format_func=visible, max_selections=dims, **state)
    return tuple(chosen), dims


def _held_input(scope: Scope) -> str | tuple[float, ...] | None:
    specimen, label = scope.specimen, "Fixed points while the input stays at"
    names, x = specimen.input_names, specimen.batch.x
    if specimen.symbolic:
        symbols = {name: f"the symbol {visible(name)}" for name in names}
        commonest = names[x[specimen.batch.real_steps].sum(axis=0).argmax()]
        return select(label, "held-symbol", symbols | {None: "zero: no symbol"}, commonest)
    choices = {
        "zero": "its usual level" if specimen.input_scaling else "zero",
        "now": "its value at this time step",
    }
    if len(names) <= _MOST_TYPED_INPUTS:
        choices["own"] = "values that I choose"
    choice = select(label, "held", choices)
    if choice == "own":
        values = []
        for k, name in enumerate(names):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.text(name[:24], width="stretch")
                state = kept(f"held-{k}", 0.0) | {"label_visibility": "collapsed", "width": 150}
                values.append(st.number_input(f"Input {k}", -1e6, 1e6, step=0.1, **state))
        return tuple(values)
    return tuple(specimen.to_units(x[scope.time, scope.sequence])) if choice == "now" else None


def _describe(points: rc.analysis.FixedPoints, search: Hashable) -> tuple[bool, int | None]:
    """Returns whether to draw the slow points, and which point to pick out."""
    st.markdown(points.summary)
    for note in points.notes:
        st.caption(as_label(for_page(note)))
    slow, name = False, hash(search)
    if points.slow:
        # Among many fixed points they are clutter; without those they are the mechanism.
        hint = "States that barely move. A line of them can hold a number, as a running total."
        slow = st.toggle("Show slow points", help=hint, **kept(f"slow-{name}", len(points) < 9))
    labels = dict(enumerate(points.labels))
    if slow:
        speeds = enumerate(points.slow.speeds, len(points))
        labels |= {k: f"slow, moves {speed:.2g} a step" for k, speed in speeds}
    if not labels:
        return slow, None
    saddles = [k for k, kind in enumerate(points.kinds) if kind == "saddle"]
    labels = {k: f"Point {k}: {label}" for k, label in labels.items()}
    heading("Eigenvalues")
    point = select(
        "Point", f"point-{name}", labels, min(saddles, default=0), label_visibility="collapsed"
    )
    draw("eigenvalues", rc.plots.eigenvalues(points, point), 250, "One point's eigenvalues", name)
    return slow, point
