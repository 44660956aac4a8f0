"""What a visitor has chosen on each page, kept through a reload, Back and a change of view.

Pages read `st.session_state`, and write to it only through this module, which copies each value
to the visitor. A new tab starts from that copy and then goes its own way. A URL is a way in, and
a summary to pass on: it holds only what the page writes there, and so never a user's data.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import streamlit as st

from rnncore_app.visitors import current_visitor

_MOST_VALUES = 1000  # keys may name a run or a file, so there is no end to them


@dataclass
class _Memory:
    # The latest last. Other tabs may be reading it, so it is replaced rather than changed.
    values: dict[str, Any] = field(default_factory=dict)


def recall(key: str, default: Any = None) -> Any:
    _memory()
    # Streamlit drops the value of `st.tabs` out of view, and has no way to ask it not to.
    return st.session_state.get(key, st.session_state.kept_in_tab.get(key, default))


def keep(values: Mapping[str, Any]) -> None:
    """Set values, a widget's before it is drawn. They must not be changed in place."""
    memory, state = _memory(), st.session_state
    for key, value in values.items():
        if key not in state or state[key] is not value:
            state[key] = value
    state.kept_in_tab.update(values)
    others = {key: value for key, value in memory.values.items() if key not in values}
    memory.values = dict([*others.items(), *values.items()][-_MOST_VALUES:])


def forget(prefix: str) -> None:
    """Put the widgets and tables whose keys start with this back to their defaults."""
    memory, state = _memory(), st.session_state
    memory.values = _without(prefix, memory.values)
    for key in [key for key in state if str(key).startswith(prefix)]:
        del state[key]
    state.kept_in_tab = _without(prefix, state.kept_in_tab)
    state.table_edition = state.get("table_edition", 0) + 1  # only a new key empties an editor


def kept(key: str, default: Any, valid: Callable[[Any], bool] = lambda _: True) -> dict[str, Any]:
    """A widget's arguments, as in `st.toggle("Loop", **kept("train-loop", True))`.

    The default goes here and not to the widget. It also replaces a value that is no longer valid.
    """
    value = recall(key, default)
    keep({key: value if valid(value) else default})
    return {"key": key, "persist_state": "session"}


def kept_choice(key: str, labels: Mapping[str, str], default: str | None = None) -> dict[str, Any]:
    """`kept` with a list's options, whose labels may change as a run's name does in training."""
    state = kept(key, default if default in labels else next(iter(labels)), labels.__contains__)
    value = recall(key)
    if recall(f"{key}-label") != labels[value]:
        st.session_state[key] = value  # the browser knows only the label, and has to be told
        keep({f"{key}-label": labels[value]})
    return state | {"options": list(labels), "format_func": labels.__getitem__}


def edited_table(key: str, usual: pd.DataFrame, **options: Any) -> pd.DataFrame:
    """`st.data_editor`, which by itself forgets its edits as soon as it is out of view."""
    start = recall(key, usual)
    editor = f"{key}-editor-{st.session_state.get('table_edition', 0)}"
    table: pd.DataFrame = st.data_editor(start, key=editor, **options)
    if not table.equals(start):
        keep({key: table})
    return table


def new_link(page: str) -> dict[str, str]:
    """The URL's parameters if they are to be followed: not those that the page wrote itself."""
    link = st.query_params.to_dict()
    if link == recall(f"{page}-link"):
        return {}
    if link:
        keep({f"{page}-link": link})
    return link


def write_link(page: str, link: Mapping[str, str]) -> None:
    """Show these parameters in the address bar. That adds no step to Back: see history.js."""
    keep({f"{page}-link": dict(link)})
    if link != st.query_params.to_dict():
        st.query_params.from_dict(link)


def page_at(path: str) -> st.Page:
    """A page for `st.page_link` or `st.switch_page`, without importing it."""
    return st.Page(lambda: None, title=path, url_path=path, default=path == "train")


def _memory() -> _Memory:
    memory, state = current_visitor().group("page state", _Memory), st.session_state
    if "kept_in_tab" not in state:
        state.update({key: value for key, value in memory.values.items() if key not in state})
        state.kept_in_tab = dict(memory.values)
    return memory


def _without(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if not key.startswith(prefix)}
