"""One server for many visitors: who they are, what they hold, and what happens when they go."""

import logging
import time

import streamlit as st
from streamlit import config
from streamlit.errors import FragmentHandledException
from streamlit.runtime.scriptrunner import get_script_run_ctx

from . import caretaker, identity, upload_boxes
from .room import ROOM
from .visitor import Visitor

__all__ = ["recognise", "visit"]


def visit(page: st.Page) -> None:
    """Run a page for whoever is asking, and never show them a traceback."""
    try:
        recognise()
        identity.keep_in_browser()
        upload_boxes.drop_files_without_a_box()
        st.session_state.page_runs = st.session_state.get("page_runs", 0) + 1
        page.run()
    except FragmentHandledException:  # Streamlit has logged it, and said so without details
        raise
    except Exception:
        if config.get_option("global.appTest"):  # st.get_option would not see it
            raise
        logging.getLogger(__name__).exception("A page failed")
        st.error(
            "Something went wrong on this page, and it is our fault. Your runs are safe. Undo "
            "your last change or reload the page. The details are in the server's log.",
            icon=":material/error:",
        )


def recognise() -> Visitor:
    """This tab's visitor, with everything as they left it."""
    context = get_script_run_ctx()
    assert context, "only a page has a visitor"
    caretaker.start()
    visitor = st.session_state.visitor = ROOM.enter(identity.key(), time.monotonic())
    visitor.arrive(context.session_id)
    return visitor
