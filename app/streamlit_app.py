"""RNN Lab. Start it with `rnncore app` or `streamlit run app/streamlit_app.py`."""

import streamlit as st

from rnncore_app import look, server
from rnncore_app.pages import compare, experiment, guide, inspect, lessons, shelf, step, train

look.apply()
page = st.navigation(
    [
        st.Page(
            train.show, title="Train", icon=":material/play_circle:", url_path="train", default=True
        ),
        st.Page(inspect.show, title="Inspect", icon=":material/biotech:", url_path="inspect"),
        st.Page(
            experiment.show, title="Experiments", icon=":material/science:", url_path="experiments"
        ),
        st.Page(lessons.show, title="Lessons", icon=":material/school:", url_path="lessons"),
        st.Page(step.show, title="Step through", icon=":material/footprint:", url_path="step"),
        st.Page(compare.show, title="CPU vs GPU", icon=":material/memory:", url_path="compare"),
        st.Page(shelf.show, title="Shelf", icon=":material/shelves:", url_path="shelf"),
        st.Page(guide.show, title="How it works", icon=":material/menu_book:", url_path="guide"),
    ],
    position="top",
)
server.visit(page)
