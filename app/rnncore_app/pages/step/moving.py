"""Previous, Next, and a jump to any equation."""

from collections.abc import Sequence

import streamlit as st

import rnncore as rc
from rnncore_app.page_state import keep, recall, write_link


def choose_equation(equations: Sequence[rc.analysis.Equation]) -> int:
    state = st.session_state
    labels = [f"{k + 1}. {where(e)}: {e.title}" for k, e in enumerate(equations)]
    index: int = min(recall("step_at", 0), len(equations) - 1)
    keep({"step_at": index})
    st.button(
        "Previous",
        "step_previous",
        on_click=_move,
        args=(-1,),
        shortcut="Left",
        disabled=index == 0,
    )
    st.button(
        "Next",
        "step_next",
        on_click=_move,
        args=(1,),
        type="primary",
        shortcut="Right",
        disabled=index == len(equations) - 1,
    )
    # A new list after any other move: after quick key presses, one list would report a stale
    # choice. After its own move it stays, and keeps the keyboard's focus.
    lists = recall("step_lists", 0)
    lists += state.get(f"step_jump-{lists}", labels[index]) != labels[index]
    keep({"step_lists": lists})
    key = f"step_jump-{lists}"
    st.selectbox(
        "Jump to",
        labels,
        index,
        key=key,
        on_change=lambda: _move(labels.index(state[key]) - state.step_at),
        label_visibility="collapsed",
    )
    return index


def where(equation: rc.analysis.Equation) -> str:
    if equation.name == "L":
        return "Forward, the end"
    return f"{'Backward' if equation.backward else 'Forward'}, step {equation.time}"


def keep_place(before: rc.analysis.Equation, equations: Sequence[rc.analysis.Equation]) -> None:
    """Go to the same equation in another walk, or else to the start of the same time step."""

    def likeness(k: int) -> tuple[bool, ...]:
        other = equations[k]
        same = other.backward == before.backward, other.time == before.time
        return (*same, other.name == before.name and st.session_state.step_at > 0)

    keep({"step_at": max(range(len(equations)), key=likeness)})


def _move(by: int) -> None:
    keep({"step_at": max(st.session_state.step_at + by, 0)})
    write_link("step", st.query_params.to_dict())  # it may lag, and is not a new link
