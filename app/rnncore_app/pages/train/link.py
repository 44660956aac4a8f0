"""The URL: a copy of the controls, and a teacher's way to fix or hide some of them."""

import streamlit as st

import rnncore as rc
from rnncore_app.lab import SAVED, Lab

from .choices import RULES, VIEW_DEFAULTS, defaults

_LIMITS = ("fix", "hide")


def read_url(lab: Lab) -> None:
    """Set the controls from the link that led here, unless this page wrote it."""
    state, link = st.session_state, st.query_params.to_dict()
    if "source" in state and link in ({}, state.link):
        return
    given, limits = {}, {kind: list[str]() for kind in _LIMITS}
    for name, text in link.items():
        try:
            if name in RULES:
                given[name] = RULES[name].parse(name, text[:100])
            elif name in _LIMITS:
                limits[name] = _control_names(name, text)
        except rc.SettingsError as error:
            lab.notices.append(("Part of this link was ignored.", str(error)))
    source = given.get("task", "flipflop")
    start = {"task": source, "source": source, "length": 50, "horizon": 1, "link": link}
    state.update(start | VIEW_DEFAULTS | defaults(source) | given | limits)
    state.usual = defaults(source)
    state.pinned = {name: state[name] for name in RULES if is_fixed(name) or is_hidden(name)}


def write_url() -> None:
    state = st.session_state
    wanted = {}
    if state.task != SAVED:  # a link cannot carry the file
        usual = defaults(state.task) | VIEW_DEFAULTS
        changed = [name for name in usual if state[name] != usual[name]]
        wanted = {"task": state.task} | {name: str(state[name]).lower() for name in changed}
        wanted |= {kind: ",".join(state[kind]) for kind in _LIMITS if state[kind]}
    if wanted != st.query_params.to_dict():
        st.query_params.from_dict(wanted)
    state.link = wanted


def is_fixed(name: str) -> bool:
    return _is_named(name, st.session_state.fix)


def is_hidden(name: str) -> bool:
    return _is_named(name, st.session_state.hide)


def _is_named(name: str, names: list[str]) -> bool:
    """With "all", a name after a minus sign is the exception."""
    return name in names or ("all" in names and f"-{name}" not in names)


def _control_names(kind: str, text: str) -> list[str]:
    names = [name.strip() for name in text[:1000].split(",") if name.strip()]
    for name in names:
        if name.removeprefix("-") not in (*RULES, "upload", "all"):
            raise rc.SettingsError(f"{kind} must list controls, such as cell,lr, got {name!r}")
    return names
