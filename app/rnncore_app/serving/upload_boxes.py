"""Streamlit keeps an uploaded file until the tab closes, even once its upload box has gone."""

import streamlit as st
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile


def drop_files_without_a_box() -> None:
    """Pages keep what they need in the visitor's lab, where it is counted and has limits."""
    state, context = st.session_state, get_script_run_ctx()
    shown = {value.file_id for value in state.values() if isinstance(value, UploadedFile)}
    if context and isinstance(context.uploaded_file_mgr, MemoryUploadedFileManager):
        for file_id in state.get("files_in_boxes", set()) - shown:
            context.uploaded_file_mgr.remove_file(context.session_id, file_id)
    state.files_in_boxes = shown
