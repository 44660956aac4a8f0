"""Where a visitor was, as far as the URL cannot say: which file, which column, which run."""

import streamlit as st

from rnncore_app.lab import FILE, SAVED, Lab

from .choices import switch_source


def remember(lab: Lab) -> None:
    state = st.session_state
    others = {source: place for source, place in lab.places.items() if source != state.task}
    here = {name: state[name] for name in ("file", "target", "usual") if name in state}
    lab.places = others | {state.task: here | {"link": state.link, "slot": lab.slot}}


def restore(lab: Lab) -> None:
    """For a tab that has just read its URL. What a link says counts for more."""
    state, link = st.session_state, st.query_params.to_dict()
    source = state.task if link else next(reversed(lab.places), None)
    place = lab.places.get(source or "")
    if source is None or place is None:
        return
    if place.get("file") in lab.uploads:
        state.update({name: place[name] for name in ("file", "target") if name in place})
    job = lab.jobs.get(place["slot"])
    if link == place["link"] and source != SAVED:  # a reload: the URL has the settings
        state.usual = place["usual"]
    elif source == SAVED or (source == FILE and lab.upload) or (job and job.begun and not link):
        switch_source(lab, source)
