"""The values of the page's controls, and their defaults.

A control's key in the session state is also its name in the URL and, for a setting, in Python.
"""

from dataclasses import asdict
from functools import cache
from typing import Any

import streamlit as st

import rnncore as rc
from rnncore.data._forecast import MAX_HORIZON
from rnncore.data._synthetic import MAX_LENGTH
from rnncore.data._tables import likely_target
from rnncore.training._settings import RULES as SETTING_RULES
from rnncore.training._settings import Rule
from rnncore_app.lab import FILE, SAVED, Lab

RULES = {
    "task": Rule(str, "What the network must learn.", (*rc.data.TASKS, FILE)),
    "length": Rule(int, "Steps in a sequence. Longer ones ask more of memory.", (), 5, MAX_LENGTH),
    "horizon": Rule(int, "How many rows ahead to predict.", (), 1, MAX_HORIZON),
    **SETTING_RULES,
    "view": Rule(str, "How many dimensions of the hidden state to show.", ("3d", "2d")),
    "color": Rule(str, "What a dot's colour tells.", ("target", "input", "time")),
    "full_speed": Rule(bool, "Off, training is slowed to about 10 seconds so that you can watch."),
}
VIEW_DEFAULTS = {"view": "3d", "color": "target", "full_speed": False}

built_in_task = st.cache_resource(max_entries=64, show_spinner=False)(rc.data.get_task)


@cache
def defaults(source: str) -> dict[str, Any]:
    """The settings that a source starts with, and its length or horizon."""
    if source not in rc.data.TASKS:
        return asdict(rc.Settings(**rc.data.Forecast.defaults)) | {"horizon": 1}
    task = built_in_task(source)
    return asdict(rc.Settings(**task.defaults)) | _size_of(task)


def settings() -> dict[str, Any]:
    return {name: st.session_state[name] for name in SETTING_RULES}


def switch_source(lab: Lab, source: str) -> None:
    """Show a source's earlier run, or else its defaults plus the network that was being tried."""
    state = st.session_state
    before, state.task, state.source = (state.source, state.usual), source, source
    state.usual = defaults(source)
    if source == FILE and lab.upload:
        table = lab.upload.read()
        if isinstance(table, rc.data.Table) and state.get("target") not in table.columns:
            state.target = likely_target(table) if table.columns else None
        task = None if lab.upload.use == "forecast" else lab.upload.task(None, 1)
        if isinstance(task, rc.data.Task):
            state.usual = asdict(rc.Settings(**task.defaults))
    job = lab.jobs.get(lab.slot)
    if job and (job.begun or source == SAVED):
        size = {} if source == SAVED else _size_of(job.run.task)
        state.update(asdict(job.run.settings) | {k: size[k] for k in size if k in state.usual})
    elif (source, state.usual) != before:
        network = ("cell", "hidden_size", "num_layers", "seed")
        tried = {name: state[name] for name in network if state[name] != before[1][name]}
        state.update(state.usual | tried)
    state.update({name: value for name, value in state.pinned.items() if name != "task"})


def _size_of(task: rc.data.Task) -> dict[str, int]:
    if isinstance(task, rc.data.Forecast):
        return {"horizon": task.horizon}
    return {} if isinstance(task, rc.data.Classify) else {"length": task.length}
