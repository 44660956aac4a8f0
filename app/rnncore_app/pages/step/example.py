"""What the page shows: a cell, its numbers and an equation. The URL holds a copy of all three."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import streamlit as st

import rnncore as rc
from rnncore.devices import Array
from rnncore.training._settings import Rule
from rnncore_app.text import problem

CELLS = {"rnn": "RNN", "gru": "GRU", "lstm": "LSTM"}
LOSSES = {"all": "Every step has a target", "last": "Only the last"}
_LONGEST_LIST = 2000  # characters in a link


@dataclass(frozen=True)
class Example:
    cell: str = "rnn"
    loss: str = "all"
    changes: tuple[tuple[str, tuple[float, ...]], ...] = ()  # arrays, flattened

    @property
    def numbers(self) -> dict[str, Array]:
        usual = usual_numbers(self.cell)
        return usual | {name: np.reshape(flat, usual[name].shape) for name, flat in self.changes}

    def with_numbers(self, numbers: Mapping[str, Array]) -> "Example":
        """Raises ValueError if they cannot be used."""
        usual, wanted = usual_numbers(self.cell), self.numbers | dict(numbers)
        changed = [name for name in usual if not np.array_equal(wanted[name], usual[name])]
        changes = tuple((name, tuple(wanted[name].ravel().tolist())) for name in changed)
        example = replace(self, changes=changes)
        if np.isnan(wanted["targets"]).any():  # the page has its own switch for unscored steps
            raise ValueError("targets must hold numbers, but one is missing")
        walk(replace(example, loss="all"))
        return example


@lru_cache(maxsize=64)
def walk(example: Example) -> rc.analysis.Walkthrough:
    weights = example.numbers
    inputs, targets = weights.pop("inputs"), weights.pop("targets").copy()
    if example.loss == "last":
        targets[:-1] = np.nan
    return rc.analysis.walkthrough(example.cell, weights=weights, inputs=inputs, targets=targets)


@lru_cache
def usual_numbers(cell: str) -> dict[str, Array]:
    usual = rc.analysis.walkthrough(cell)
    return usual.weights | {"inputs": usual.inputs, "targets": usual.targets}


def chosen() -> Example:
    """Each cell keeps its own numbers."""
    state = st.session_state
    return replace(
        state.step_examples.get(state.step_cell, Example(state.step_cell)), loss=state.step_loss
    )


def keep(example: Example) -> None:
    st.session_state.step_examples[example.cell] = example


def read_url() -> None:
    """Follow the link that led here, unless this page wrote it."""
    state, link = st.session_state, st.query_params.to_dict()
    if "step_link" in state and link in ({}, state.step_link):
        return
    example, at = Example(), 1
    for name in ("cell", "loss", *usual_numbers("rnn"), "at"):  # each depends on those before it
        if name not in link:
            continue
        try:
            if name == "at":
                at = Rule(int, "", (), 1, len(walk(example).equations)).parse(name, link[name][:40])
            else:
                example = _following(example, name, link[name])
        except ValueError as error:
            problem("Part of this link was ignored.", error)
    state.update(step_cell=example.cell, step_loss=example.loss, step_at=at - 1, step_link=link)
    state.step_examples = state.get("step_examples", {}) | {example.cell: example}
    state.step_edition = state.get("step_edition", 0) + 1


def write_url(example: Example, index: int) -> None:
    link = {"cell": example.cell, "at": str(index + 1)}
    link |= {"loss": example.loss} if example.loss != "all" else {}
    link |= {name: ",".join(map(repr, flat)) for name, flat in example.changes}
    if link != st.query_params.to_dict():
        st.query_params.from_dict(link)
    st.session_state.step_link = link


def _following(example: Example, name: str, text: str) -> Example:
    if name == "cell":
        return replace(example, cell=Rule(str, "", tuple(CELLS)).parse(name, text[:40]))
    if name == "loss":
        return replace(example, loss=Rule(str, "", tuple(LOSSES)).parse(name, text[:40]))
    usual = usual_numbers(example.cell)[name]
    try:
        values = np.reshape([float(part) for part in text[:_LONGEST_LIST].split(",")], usual.shape)
    except ValueError:
        raise ValueError(f"{name} must be {usual.size} numbers with commas between them") from None
    return example.with_numbers({name: values})
