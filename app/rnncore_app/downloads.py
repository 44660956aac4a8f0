"""The one way in which a page offers a file."""

import mimetypes
from collections.abc import Callable
from typing import Any

import streamlit as st

from rnncore_app import streamlit_internals


def download_button(label: str, make: Callable[[], bytes], name: str, **options: Any) -> None:
    """`make` runs on the click, outside the page. `options` are those of `st.download_button`."""
    mime = mimetypes.guess_type(name)[0] or "application/octet-stream"

    def make_and_hold() -> bytes:
        content = make()
        streamlit_internals.hold_download(content, mime, name)
        return content

    options = {"icon": ":material/download:", "on_click": "ignore"} | options
    st.download_button(label, make_and_hold, name, mime, **options)
