"""Which browser tabs are connected."""

import secrets

import streamlit as st

_connected: set[str] = set()


def this_tab() -> str:
    return _connect(st.session_state.setdefault("tab_name", secrets.token_hex(8)))


def is_connected(tab: str) -> bool:
    return tab in _connected


# Streamlit releases a session's resources when its connection closes.
@st.cache_resource(scope="session", show_spinner=False, on_release=_connected.discard)
def _connect(tab: str) -> str:
    _connected.add(tab)
    return tab
