"""One server for many visitors: who they are, what they hold, and what happens when they go."""

import time

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from rnncore_app.shelf import Shelf

from . import identity
from .room import Room
from .visitor import Visitor

__all__ = ["ROOM", "Visitor", "current_shelf", "current_visitor"]

ROOM = Room()


def current_visitor() -> Visitor:
    """This tab's visitor, with everything as they left it."""
    context = get_script_run_ctx()
    assert context, "only a page has a visitor"
    visitor = st.session_state.visitor = ROOM.enter(identity.key(), time.monotonic())
    visitor.arrive(context.session_id)
    return visitor


def current_shelf() -> Shelf:
    return current_visitor().shelf
