"""Every run, wherever it was trained."""

import streamlit as st

from rnncore_app.visitors import current_shelf


def show() -> None:
    st.set_page_config(page_title="Shelf · RNN Lab")
    for entry in current_shelf().entries():
        st.text(entry.name)
