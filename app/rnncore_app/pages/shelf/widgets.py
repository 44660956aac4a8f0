"""A row of the shelf, and a change that is asked for under its row and then confirmed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import streamlit as st

from rnncore_app import limits
from rnncore_app.text import as_label, problem


@contextmanager
def row(key: str, title: str, details: str) -> Iterator[None]:
    """Buttons go beside the two lines of text, or under them in a narrow window."""
    with st.container(horizontal=True, vertical_alignment="center", key=f"shelf-row-{key}"):
        with st.container(gap=None):
            st.text(title)
            st.caption(as_label(details))
        with st.container(
            horizontal=True, vertical_alignment="center", gap="xsmall", width="content"
        ):
            yield


def act(action: str, subject: str, icon: str, label: str = "") -> None:
    st.button(
        label or action,
        f"{action} {subject}",
        icon=icon,
        on_click=lambda: st.session_state.update(shelf_asked=(action, subject)),
    )


def is_asked(action: str, subject: str) -> bool:
    return st.session_state.get("shelf_asked") == (action, subject)


def confirm(question: str, answer: str, change: Callable[[], object]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{question}**", width="content")
        st.button(answer, type="primary", on_click=carry_out, args=(change,))
        st.button("Cancel", on_click=cancel)


def cancel() -> None:
    st.session_state.shelf_asked = None


def carry_out(change: Callable[[], object]) -> None:
    cancel()
    try:
        change()
    except OSError as error:
        st.session_state.shelf_failure = error.strerror or str(error)


def report_failure() -> None:
    if cause := st.session_state.pop("shelf_failure", None):
        problem("The shelf could not be changed.", cause)


def in_bytes(size: int) -> str:
    return f"{size / limits.MB:,.1f} MB" if size >= limits.MB else f"{-(-size // 1024):,} kB"
