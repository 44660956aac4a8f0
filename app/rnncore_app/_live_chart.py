"""A Plotly chart that is updated in place.

st.plotly_chart is rebuilt whenever its data changes, which flickers and resets the 3-D camera.
"""

from functools import cache
from pathlib import Path

import plotly
import plotly.graph_objects as go
import streamlit as st
from streamlit.components import v1, v2

from rnncore.plots._style import GRID, INK


def live_chart(figure: go.Figure, key: str, height: str, alt: str, view: object = "") -> None:
    """Draw `figure` at a CSS `height`. Zoom and hidden traces last until `view` changes."""
    mount = v2.component("rnn_lab_chart", js=_script(), isolate_styles=False)
    data = {
        "height": height,
        "alt": alt,
        "view": str(view),
        "ink": INK,
        "grid": GRID,
        "library": _library_url(),
    }
    mount(key=key, data=data | {"figure": figure.to_json(validate=False)})


@cache
def _script() -> str:
    return Path(__file__).with_suffix(".js").read_text("utf-8")


def _library_url() -> str:
    """plotly.js from the installed package, so that the app works offline.

    Declaring a component is Streamlit's public way to serve a folder from outside the app.
    """
    folder = v1.declare_component("plotly", path=Path(plotly.__file__).parent / "package_data")
    base = st.get_option("server.baseUrlPath").strip("/")
    return f"{'/' + base if base else ''}/component/{folder.name}/plotly.min.js"
