"""What happens around every page."""

import logging

import streamlit as st
from streamlit import config
from streamlit.errors import FragmentHandledException

from rnncore_app.visitors import current_visitor, identity

from . import caretaker, upload_boxes

__all__ = ["visit"]


def visit(page: st.Page) -> None:
    """Run a page for whoever is asking, and never show them a traceback."""
    try:
        caretaker.start()
        current_visitor()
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
