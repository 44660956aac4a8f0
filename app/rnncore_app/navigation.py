"""How one page leads to another, without importing it."""

import streamlit as st

from rnncore_app.page_state import page_at
from rnncore_app.shelf import Entry, ShelfFull
from rnncore_app.text import as_label
from rnncore_app.visitors import current_visitor

_PAGES = {
    "train": ("Open in Train", ":material/play_circle:"),
    "inspect": ("Open in Inspect", ":material/biotech:"),
    "compare": ("Open in CPU vs GPU", ":material/memory:"),
}


def link_to_run(path: str, entry: Entry, label: str = "", **more: str) -> None:
    """A link, since st.switch_page would overwrite the address that Back returns to."""
    usual, icon = _PAGES[path]
    st.page_link(
        page_at(path), label=label or usual, icon=icon, query_params={"run": entry.id, **more}
    )


def link_to_shelf(label: str) -> None:
    st.page_link(page_at("shelf"), label=label, icon=":material/shelves:")


def ask_for_room(reason: ShelfFull) -> None:
    with st.container(border=True, gap="xsmall"):
        st.warning(str(reason), icon=":material/inventory_2:")
        link_to_shelf("Choose what to delete")


def warn_of_unsaved_runs() -> None:
    """On every page, since a run may be training on any. The container keeps the page in place."""
    visitor = current_visitor()
    reasons = [entry.save_error for entry in visitor.shelf.in_memory() if entry.save_error]
    reasons += [upload.save_error for upload in visitor.uploads.known.values() if upload.save_error]
    with st.container(key="unsaved"):
        if reasons:
            st.error(
                f"Your latest work could not be saved to the disk: {as_label(reasons[0])}. It is "
                "only in memory, so download the runs that you want to keep. Saving is tried "
                "again every few seconds.",
                icon=":material/save:",
            )
