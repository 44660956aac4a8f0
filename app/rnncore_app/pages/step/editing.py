"""The tables in which a student changes the weights, inputs and targets."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import streamlit as st

from rnncore.analysis._walkthrough.network import GATES, WEIGHTS
from rnncore.devices import Array
from rnncore_app.text import problem

from .example import Example, keep

_SYMBOLS = WEIGHTS | {"inputs": "input x", "targets": "target y"}


def edit(example: Example) -> Example:
    """Returns the example with the tables' numbers, or unchanged after saying why it cannot be."""
    numbers, units = example.numbers, range(example.numbers["targets"].shape[1])
    gates = [f"gate {gate}, " for gate in GATES[example.cell]] or [""]
    message = st.container()
    left, right = st.columns([3, 2], gap="medium")
    with left:
        rows = [f"{gate}unit {unit}" for gate in gates for unit in units]
        edited = _table(f"{example.cell}-weights", {name: numbers[name] for name in WEIGHTS}, rows)
    with right:
        rows = [f"step {t + 1}" for t in range(len(numbers["inputs"]))]
        data = {name: numbers[name] for name in ("inputs", "targets")}
        edited |= _table(f"{example.cell}-data", data, rows)
    try:
        example = example.with_numbers(edited)
    except ValueError as error:
        with message:
            problem("That cannot be used, so the page shows the last good numbers.", error)
    keep(example)
    return example


def _table(name: str, arrays: Mapping[str, Array], rows: list[str]) -> dict[str, Array]:
    """Arrays side by side, as the student has left them."""
    state = st.session_state
    key = f"step-{name}-{state.step_edition}"
    headings = {array: _headings(array, values) for array, values in arrays.items()}
    # An editor holds its edits against the table that it began with, and forgets them off screen.
    if key not in state:
        columns = [heading for group in headings.values() for heading in group]
        state[f"step-{name}"] = pd.DataFrame(np.column_stack(list(arrays.values())), rows, columns)
    start = state[f"step-{name}"]
    plain = {column: st.column_config.NumberColumn(format="plain") for column in start}
    fixed = {"_index": st.column_config.TextColumn("", disabled=True)}
    table = st.data_editor(start, key=key, column_config=plain | fixed, row_height=30)
    return {
        array: table[group].to_numpy(float, na_value=np.nan).reshape(arrays[array].shape)
        for array, group in headings.items()
    }


def _headings(name: str, values: Array) -> list[str]:
    width = values[0].size
    return [_SYMBOLS[name] + f" [{k}]" * (width > 1) for k in range(width)]


def reset() -> None:
    keep(Example(st.session_state.step_cell))
    st.session_state.step_edition += 1
