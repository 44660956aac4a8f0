"""How one page leads to another, without importing it."""

import streamlit as st

from rnncore_app.page_state import page_at
from rnncore_app.shelf import Entry, ShelfFull

_PAGES = {
    "train": ("Open in Train", ":material/play_circle:"),
    "inspect": ("Open in Inspect", ":material/biotech:"),
    "compare": ("Open in CPU vs GPU", ":material/memory:"),
}


def link_to_run(path: str, entry: Entry, label: str = "") -> None:
    """A link, since st.switch_page would overwrite the address that Back returns to."""
    usual, icon = _PAGES[path]
    st.page_link(page_at(path), label=label or usual, icon=icon, query_params={"run": entry.id})


def link_to_shelf(label: str) -> None:
    st.page_link(page_at("shelf"), label=label, icon=":material/shelves:")


def ask_for_room(reason: ShelfFull) -> None:
    with st.container(border=True, gap="xsmall"):
        st.warning(str(reason), icon=":material/inventory_2:")
        link_to_shelf("Choose runs to delete")
