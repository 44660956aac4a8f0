"""The sidebar: a few controls in view, and the rest folded away."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import streamlit as st

import rnncore as rc

from . import choices
from .choices import RULES
from .lab import FILE, SAVED, Lab

_LABELS = {
    "num_layers": "Layers",
    "bidirectional": "Read in both directions",
    "dropout": "Dropout",
    "steps": "Training steps",
    "batch_size": "Batch size",
    "optimizer": "Optimiser",
    "schedule": "Learning-rate schedule",
    "clip": "Gradient clipping",
    "keep_best": "Keep the best snapshot",
    "dtype": "Precision",
    "backend": "Back end",
    "seed": "Seed",
}
CELLS = {"rnn": "RNN", "relu": "ReLU", "gru": "GRU", "lstm": "LSTM"}
_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
_RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.3, 1.0, 10.0, 100.0)


def bound(name: str) -> dict[str, Any]:
    """The arguments that tie a widget to a choice and keep it across page switches."""
    return {"key": name, "help": RULES[name].help, "persist_state": "session"}


def choose_task(lab: Lab) -> None:
    titles = {name: choices.built_in_task(name).title for name in rc.data.TASKS}
    titles |= {FILE: "Your own CSV"} | ({SAVED: "Reopened run"} if lab.saved else {})
    st.selectbox(
        "Task",
        titles,
        format_func=titles.__getitem__,
        on_change=lambda: choices.switch_source(lab, st.session_state.task),
        **bound("task"),
    )
    if st.session_state.task == FILE and lab.upload:
        table = lab.upload.read()
        if len(lab.uploads) > 1:
            _pick(lab, "file", "File", list(lab.uploads), "Each file keeps its own runs.")
        if isinstance(table, rc.data.Table):
            _pick(lab, "target", "Column", table.columns, "The column to forecast from its past.")
    if st.session_state.task != SAVED and "horizon" in choices.defaults(st.session_state.task):
        _control("horizon", "Horizon")


def _pick(lab: Lab, key: str, label: str, options: list[str], help: str) -> None:
    switch = partial(choices.switch_source, lab, FILE)
    st.selectbox(label, options, key=key, help=help, on_change=switch, persist_state="session")


def choose_network() -> None:
    st.segmented_control(
        "Cell",
        CELLS,
        format_func=CELLS.__getitem__,
        required=True,
        wrap=False,
        size="small",
        width="stretch",
        **bound("cell"),
    )
    _ladder("hidden_size", "Hidden units", _SIZES)
    _ladder("lr", "Learning rate", _RATES)
    with st.expander("More settings"):
        if "length" in choices.defaults(st.session_state.task):
            _control("length", "Sequence length")
        for name, label in _LABELS.items():
            _control(name, label)


def _ladder(name: str, label: str, rungs: Sequence[float]) -> None:
    """A slider over round values, plus whichever value a link or a saved run brought."""
    options = sorted({*rungs, st.session_state[name]})
    st.select_slider(label, options, format_func="{:g}".format, **bound(name))


def _control(name: str, label: str) -> None:
    rule = RULES[name]
    if rule.choices:
        st.selectbox(label, rule.choices, **bound(name))
    elif rule.kind is bool:
        st.toggle(label, **bound(name))
    else:
        step = 0.1 if rule.kind is float else 1
        st.number_input(
            label, rule.kind(rule.least), rule.kind(rule.most), step=step, **bound(name)
        )
