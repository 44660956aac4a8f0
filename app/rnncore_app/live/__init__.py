"""Charts and text that are updated in place.

st.plotly_chart is rebuilt whenever its data changes, which flickers and resets the 3-D camera.
Here the page sets out empty places once, and one invisible `feed` fills them. The browser asks
the feed for each next frame, so a slow machine gets fewer frames and never a backlog.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import plotly
import plotly.graph_objects as go
import streamlit as st
from streamlit.components import v1, v2

from rnncore.plots._style import GRID, INK


@dataclass(frozen=True)
class Chart:
    figure: go.Figure
    view: object = ""  # the student's zoom lasts until this changes


def place(name: str, height: str, alt: str = "") -> None:
    """Room for a chart described by `alt`, or without one for text. `height` is CSS."""
    _mount(name, {"name": name, "height": height, "alt": alt})


def feed(key: str, contents: Mapping[str, Chart | str], again: float = 0) -> None:
    """Fill places by name. In text, only **bold** is markup.

    With `again`, the browser reruns the surrounding fragment when it is ready for another frame,
    at most once in that many seconds.
    """
    updates = {
        name: {"figure": content.figure.to_json(), "view": str(content.view)}
        if isinstance(content, Chart)
        else {"text": content}
        for name, content in contents.items()
    }
    look = {"ink": INK, "grid": GRID, "library": _library_url()}
    pace = {"interval": 1000 * again, "sent": time.monotonic()} if again else {}
    _mount(key, {"updates": updates, "look": look, **pace})


def chart(
    name: str, figure: go.Figure, height: int | str | None, alt: str, view: object = ""
) -> None:
    """A chart that changes only when the page reruns. Without a `height` it has the figure's."""
    height = height or figure.layout.height
    with st.container(gap=None):
        place(name, height if isinstance(height, str) else f"{height}px", alt)
        feed(f"{name}-feed", {name: Chart(figure, view)})


def _mount(key: str, data: Mapping[str, object]) -> None:
    component = v2.component("rnn_lab_live", js=_script(), isolate_styles=False)
    component(key=key, data=data, on_ready_change=lambda: None)


@cache
def _script() -> str:
    parts = (Path(__file__).with_name(name) for name in ("fit.js", "chart.js", "feed.js"))
    return "\n".join(part.read_text("utf-8") for part in parts)


def _library_url() -> str:
    """plotly.js from the installed package, so that the app works offline.

    Declaring a component is Streamlit's public way to serve a folder from outside the app.
    """
    folder = v1.declare_component("plotly", path=Path(plotly.__file__).parent / "package_data")
    base = st.get_option("server.baseUrlPath").strip("/")
    return f"{'/' + base if base else ''}/component/{folder.name}/plotly.min.js"
