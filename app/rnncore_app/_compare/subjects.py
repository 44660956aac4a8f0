"""The sidebar, and the comparison that it asks for."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st

import rnncore as rc
from rnncore.analysis import Comparison, Shape
from rnncore.analysis._comparison.recording import SHIPPED

from .._train.controls import CELLS
from .._train.lab import current_lab
from .._turns import COMPARING

_PRESETS = {
    "Untrained LSTM": Shape(),
    "Contracting RNN (gain 0.5)": Shape(cell="rnn", hidden_size=128, length=200, gain=0.5),
    "Chaotic RNN (gain 2)": Shape(cell="rnn", hidden_size=128, length=200, gain=2),
}
_OWN_SHAPE, _UPLOAD, _SHIPPED = "A shape of your own", "A recording of yours", "Recorded on a GPU"
_MOST_KEPT = 6

Subject = rc.Run | Shape | Path | bytes


@dataclass
class _Desk:
    """What one visitor has brought and computed."""

    recording: bytes | None = None
    wants_speed: bool = False
    results: dict[Hashable, Comparison] = field(default_factory=dict)


def chosen_comparison(wants_training: bool) -> Comparison | None:
    """None while a recording is chosen but has not been uploaded."""
    desk = _desk()
    with st.sidebar:
        st.header("RNN Lab", anchor=False)
        subject = _choose(desk)
        emulate = st.toggle(
            "Emulate TF32 and float16",
            rc.devices.why_no_gpu() is not None,
            key="emulate",
            help="Imitate a GPU's coarser rounding on the CPU.",
            bind="query-params",
        )
        st.file_uploader(
            "Open a recording",
            key="recording",
            on_change=_receive,
            help="A file that `rnncore compare --out` wrote on a machine with a GPU.",
        )
    if subject is None:
        return None
    key = subject, subject.step if isinstance(subject, rc.Run) else 0, emulate
    # Loss curves and timings take seconds, so they wait until they are asked for.
    known = desk.results.get(key)
    trained = known is not None and len(known.reference.losses) > 0
    timed = known is not None and any(timing.origin == "live" for timing in known.timings)
    training, speed = trained or wants_training, timed or desk.wants_speed
    desk.wants_speed = False
    if known is None or (training, speed) != (trained, timed):
        with (
            COMPARING.turn(),
            st.spinner("Running every back end. The first time takes longer.", show_time=True),
        ):
            desk.results[key] = rc.analysis.compare(
                subject, emulate=emulate, training=training, speed=speed
            )
        desk.results = dict(list(desk.results.items())[-_MOST_KEPT:])
    return desk.results[key]


def time_it() -> None:
    _desk().wants_speed = True


def _desk() -> _Desk:
    return current_lab().group("compare", _Desk)


def _receive() -> None:
    if file := st.session_state.recording:
        _desk().recording, st.session_state.network = file.getvalue(), _UPLOAD


def _choose(desk: _Desk) -> Subject | None:
    trained = [job.run for job in current_lab().jobs.values() if job.run.step and not job.running]
    options: dict[str, Subject | None] = {}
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
    )
    return _own_shape() if choice == _OWN_SHAPE else options[choice]


def _own_shape() -> Shape:
    with st.form("shape", border=False):
        cell = st.selectbox("Cell", CELLS, 3, format_func=CELLS.__getitem__)
        units = st.select_slider("Hidden units", (1, 2, 4, 8, 16, 32, 64, 128), 32)
        layers = st.slider("Layers", 1, 3, 1)
        length = st.select_slider("Sequence length", (5, 10, 20, 50, 100, 200, 400), 50)
        gain = st.slider(
            "Gain", 0.0, 4.0, 1.0, 0.1, help="How strongly the recurrent weights stretch the state."
        )
        both = st.toggle("Read in both directions")
        st.form_submit_button("Compare", type="primary")
    return Shape(
        cell=cell,
        hidden_size=units,
        num_layers=layers,
        length=length,
        gain=gain,
        bidirectional=both,
    )
