"""Our results beside cuDNN's, and why correct programs differ."""

import streamlit as st

import rnncore as rc
from rnncore.course import gpu_recording

from . import mistakes, network, published, speed

_PUBLISHED, _NETWORK = "Published cuDNN results", "One network"
_PARTS = {_PUBLISHED: published, _NETWORK: network, "Classic mistakes": mistakes, "Speed": speed}


def show() -> None:
    st.set_page_config(page_title="CPU vs GPU · RNN Lab")
    st.subheader("The same weights, different numbers", anchor=False)
    st.sidebar.header("RNN Lab", anchor=False)
    _follow_link()
    has_gpu_results = gpu_recording() or not rc.devices.why_no_gpu()
    first = _NETWORK if has_gpu_results else _PUBLISHED
    tabs = st.tabs(list(_PARTS), default=first, key="compare", bind="query-params")
    for tab, part in zip(tabs, _PARTS.values(), strict=True):
        if tab.open:
            with tab:
                part.show()


def _follow_link() -> None:
    """A link that chooses a network opens on it."""
    link = set(st.query_params)
    if link & {"network", "emulate"} and "compare" not in link | set(st.session_state):
        st.session_state.compare = _NETWORK
