"""Choosing a network in the sidebar, and comparing it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import streamlit as st

import rnncore as rc
from rnncore.analysis import Comparison, PublishedSpeed, Shape
from rnncore.analysis._comparison.recording import SHIPPED
from rnncore_app.lab import current_lab
from rnncore_app.pages.train.controls import CELLS
from rnncore_app.turns import COMPARING

_PRESETS = {
    "Untrained LSTM": Shape(),
    "Contracting RNN (gain 0.5)": Shape(cell="rnn", hidden_size=128, length=200, gain=0.5),
    "Chaotic RNN (gain 2)": Shape(cell="rnn", hidden_size=128, length=200, gain=2),
}
_OWN_SHAPE, _UPLOAD, _SHIPPED = "A shape of your own", "A recording of yours", "Recorded on a GPU"
_MOST_KEPT = 6

Network = rc.Run | Shape | Path | bytes


@dataclass
class Desk:
    """What one visitor has brought and computed."""

    recording: bytes | None = None
    results: dict[Hashable, Comparison] = field(default_factory=dict)
    speed: PublishedSpeed | None = None


@dataclass(frozen=True)
class Subject:
    """What the sidebar asks to compare."""

    network: Network
    step: int
    emulate: bool

    @property
    def has_timings(self) -> bool:
        known = desk().results.get(self)
        return isinstance(self.network, Path | bytes) or bool(known and known.timings)

    def comparison(self, training: bool = False, speed: bool = False) -> Comparison:
        """Loss curves and timings take seconds, so they wait until they are asked for."""
        results = desk().results
        known = results.get(self)
        trained = known is not None and len(known.reference.losses) > 0
        timed = known is not None and any(timing.origin == "live" for timing in known.timings)
        if known is None or speed or (training and not trained):
            with (
                COMPARING.turn(),
                st.spinner("Running every back end. The first time takes longer.", show_time=True),
            ):
                results[self] = rc.analysis.compare(
                    self.network,
                    emulate=self.emulate,
                    training=trained or training,
                    speed=timed or speed,
                )
            desk().results = dict(list(results.items())[-_MOST_KEPT:])
        return results[self]


def choose() -> Subject | None:
    """None while a recording is chosen but has not been uploaded."""
    with st.sidebar:
        network = _choose_network(desk())
        emulate = st.toggle(
            "Emulate TF32 and float16",
            rc.devices.why_no_gpu() is not None,
            key="emulate",
            help="Imitate a GPU's coarser rounding on the CPU.",
            bind="query-params",
            persist_state="session",
        )
        st.file_uploader(
            "Open a recording",
            key="recording",
            on_change=_receive,
            help="A file that `rnncore compare --out` wrote on a machine with a GPU.",
        )
    if network is None:
        return None
    return Subject(network, network.step if isinstance(network, rc.Run) else 0, emulate)


def desk() -> Desk:
    return current_lab().group("compare", Desk)


def _receive() -> None:
    if file := st.session_state.recording:
        desk().recording, st.session_state.network = file.getvalue(), _UPLOAD


def _choose_network(desk: Desk) -> Network | None:
    trained = [job.run for job in current_lab().jobs.values() if job.run.step and not job.running]
    options: dict[str, Network | None] = {}
    if SHIPPED and rc.devices.why_no_gpu():
        options[_SHIPPED] = SHIPPED[0]
    options |= _PRESETS
    options |= {f"Your run {k + 1}: {run.task.title}": run for k, run in enumerate(trained)}
    options |= {_OWN_SHAPE: None, _UPLOAD: desk.recording}
    choice = st.selectbox(
        "Network",
        options,
        key="network",
        help="Runs from the Train page appear here once they have stopped.",
        bind="query-params",
        persist_state="session",
    )
    return _own_shape() if choice == _OWN_SHAPE else options[choice]


def _own_shape() -> Shape:
    def kept(name: str) -> dict[str, Any]:
        return {"key": f"shape_{name}", "bind": "query-params", "persist_state": "session"}

    with st.form("shape", border=False):
        cell = st.selectbox("Cell", CELLS, 3, format_func=CELLS.__getitem__, **kept("cell"))
        units = st.select_slider("Hidden units", (1, 2, 4, 8, 16, 32, 64, 128), 32, **kept("units"))
        layers = st.slider("Layers", 1, 3, 1, **kept("layers"))
        lengths = (5, 10, 20, 50, 100, 200, 400)
        length = st.select_slider("Sequence length", lengths, 50, **kept("length"))
        help = "How strongly the recurrent weights stretch the state."
        gain = st.slider("Gain", 0.0, 4.0, 1.0, 0.1, help=help, **kept("gain"))
        both = st.toggle("Read in both directions", **kept("bidirectional"))
        st.form_submit_button("Compare", type="primary")
    return Shape(
        cell=cell,
        hidden_size=units,
        num_layers=layers,
        length=length,
        gain=gain,
        bidirectional=both,
    )
