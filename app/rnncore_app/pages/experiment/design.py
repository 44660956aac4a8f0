"""Which task, which setting to vary, and over how many seeds."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import streamlit as st

import rnncore as rc
from rnncore.training._settings import RULES
from rnncore.training._sweep import plan
from rnncore_app.lab import Lab
from rnncore_app.pages.train.choices import built_in_task
from rnncore_app.pages.train.controls import LABELS

MOST_RUNS = 60
_AS_TRAINED = "trained"
_VARIED = [name for name in LABELS if name in RULES and name not in ("seed", "backend")]

# What a setting is first compared over. Choices and switches not named here offer all their values.
_SUGGESTED = {
    "cell": "rnn gru lstm",
    "hidden_size": "2 4 16",
    "lr": "0.001 0.02 0.3",
    "num_layers": "1 2 3",
    "dropout": "0 0.2 0.5",
    "gain": "0.5 1 3",
    "forget_bias": "0 1 3",
    "steps": "100 300 1000",
    "batch_size": "4 32 128",
    "momentum": "0 0.5 0.9",
    "weight_decay": "0 0.001 0.1",
    "clip": "0 0.1 1",
    "truncate": "0 2 10",
    "patience": "0 50 200",
}

# A setting that does nothing unless another has one of these values.
_NEEDS: dict[str, tuple[str, Sequence[Any]]] = {
    "momentum": ("optimizer", ("sgd", "rmsprop")),
    "dropout": ("num_layers", range(2, 9)),
    "forget_bias": ("cell", ("lstm", "gru")),
}


def choose(lab: Lab) -> list[rc.training.Trial] | None:
    """The untrained trials, once the visitor asks for them. Raises if the choices are wrong."""
    begun = [job for job in lab.jobs.values() if job.begun]
    titles = {name: built_in_task(name).title for name in rc.data.TASKS}
    if begun:
        titles[_AS_TRAINED] = "My last run on the Train page"
    help = "To compare on your own data or settings, train once on the Train page first."
    row = st.container(horizontal=True, vertical_alignment="bottom", key="experiment-design")
    source = row.selectbox(
        "Task", titles, format_func=titles.__getitem__, help=help, **_kept("task")
    )
    name = row.selectbox("Compare", _VARIED, format_func=LABELS.__getitem__, **_kept("setting"))
    rule = RULES[name]
    offered = list(rule.choices or _SUGGESTED.get(name, "false true").split())
    texts = row.multiselect(
        "Values",
        offered,
        _SUGGESTED.get(name, " ".join(offered)).split(),
        help=rule.help,
        accept_new_options=rule.kind in (int, float),
        **_kept(name),
    )
    help = "Each seed starts from other weights and sees other batches."
    seeds = row.slider("Seeds", 2, 10, 5, help=help, width=150, **_kept("seeds"))
    if source == _AS_TRAINED:
        run = max(begun, key=lambda job: job.id).run
        task, fixed = run.task, asdict(run.settings)
    else:
        task = built_in_task(source)
        fixed = asdict(rc.Settings(**task.defaults))
    if name in _NEEDS and fixed[_NEEDS[name][0]] not in _NEEDS[name][1]:
        other, values = _NEEDS[name]
        fixed[other] = values[0]
        st.caption(f"So that it has an effect, every run gets `{other}={values[0]}`.")
    count = seeds * len(texts)
    if not row.button(f"Train {count} runs", "experiment", type="primary", disabled=not count):
        return None
    if count > MOST_RUNS:
        raise rc.SettingsError(f"That is {count} runs, and the page's limit is {MOST_RUNS}.")
    vary = {name: [rule.parse(name, text[:100]) for text in texts]}
    return plan(task, vary, seeds, {k: v for k, v in fixed.items() if k not in (name, "seed")})


def _kept(name: str) -> dict[str, Any]:
    return {"key": f"experiment {name}", "persist_state": "session"}
