"""The sidebar: a few controls in view, and the rest folded away."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

import rnncore as rc
from rnncore_app.lab import FILE, SAVED, Lab

from . import choices
from .choices import RULES
from .data.sidebar import choose_use
from .link import is_fixed, is_hidden

_FOLDED = {
    "More about the network": {
        "num_layers": "Layers",
        "bidirectional": "Read in both directions",
        "dropout": "Dropout",
        "init": "Starting weights",
        "gain": "Gain",
        "forget_bias": "Forget-gate bias",
        "dtype": "Precision",
        "backend": "Back end",
    },
    "More about training": {
        "length": "Sequence length",
        "steps": "Training steps",
        "batch_size": "Batch size",
        "optimizer": "Optimiser",
        "momentum": "Momentum",
        "weight_decay": "Weight decay",
        "schedule": "Learning-rate schedule",
        "clip": "Gradient clipping",
        "truncate": "Truncate backpropagation",
        "patience": "Stop early",
        "keep_best": "Keep the best snapshot",
        "seed": "Seed",
    },
}
LABELS = {"cell": "Cell", "hidden_size": "Hidden units", "lr": "Learning rate"} | {
    name: label for labels in _FOLDED.values() for name, label in labels.items()
}
CELLS = {"rnn": "RNN", "relu": "ReLU", "gru": "GRU", "lstm": "LSTM"}
_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
_RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.3, 1.0, 10.0, 100.0)


def control(widget: Callable[..., Any], name: str, *arguments: Any, **options: Any) -> None:
    """A widget tied to a choice, kept across page switches, and fixed or hidden if a link says."""
    if not is_hidden(name):
        options = {"help": RULES[name].help, "persist_state": "session"} | options
        widget(*arguments, key=name, disabled=is_fixed(name) or not _applies(name), **options)


def _applies(name: str) -> bool:
    state = st.session_state
    return {
        "momentum": state.optimizer in ("sgd", "rmsprop"),
        "forget_bias": state.cell in ("gru", "lstm"),
    }.get(name, True)


def choose_task(lab: Lab) -> None:
    titles = {name: choices.built_in_task(name).title for name in rc.data.TASKS}
    titles |= {FILE: "Your own data"} | ({SAVED: "Reopened run"} if lab.saved else {})
    control(
        *(st.selectbox, "task", "Task", titles),
        format_func=titles.__getitem__,
        on_change=lambda: choices.switch_source(lab, st.session_state.task),
    )
    upload = lab.upload if st.session_state.task == FILE else None
    if upload:
        choose_use(lab, upload)
    has_horizon = "horizon" in choices.defaults(st.session_state.task)
    if has_horizon and st.session_state.task != SAVED and (not upload or upload.use == "forecast"):
        _by_rule("horizon", "Horizon")


def choose_network() -> None:
    control(
        *(st.segmented_control, "cell", LABELS["cell"], CELLS),
        format_func=CELLS.__getitem__,
        required=True,
        wrap=False,
        size="small",
        width="stretch",
    )
    _ladder("hidden_size", _SIZES)
    _ladder("lr", _RATES)
    offered = choices.defaults(st.session_state.task)
    for heading, labels in _FOLDED.items():
        if names := [name for name in labels if name in offered and not is_hidden(name)]:
            with st.expander(heading):
                for name in names:
                    _by_rule(name, labels[name])


def _ladder(name: str, rungs: Sequence[float]) -> None:
    """A slider over round values, plus whichever value a link or a saved run brought."""
    options = sorted({*rungs, st.session_state[name]})
    control(st.select_slider, name, LABELS[name], options, format_func="{:g}".format)


def _by_rule(name: str, label: str) -> None:
    rule = RULES[name]
    if rule.choices:
        control(st.selectbox, name, label, rule.choices)
    elif rule.kind is bool:
        control(st.toggle, name, label)
    else:
        least, most = rule.kind(rule.least), rule.kind(rule.most)
        style = {"step": 0.1, "format": "%g"} if rule.kind is float else {}
        control(st.number_input, name, label, least, most, **style)
