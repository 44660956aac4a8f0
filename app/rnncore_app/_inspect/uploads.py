"""Files to inspect: weights or a saved run, and sequences to drive weights with."""

import io
import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from tokenize import TokenError
from typing import Any

import numpy as np
import streamlit as st

import rnncore as rc
from rnncore.formats._archive import kind_of

from .. import _limits
from .._data.upload import open_run
from .._queue.line import Full
from .._serving import recognise
from .._text import problem
from .._train.lab import current_lab
from .._turns import READING
from . import runs
from .scope import forget_results
from .widgets import key, named, preselect

_MOST_NETWORKS = 4
_ids = itertools.count()


@dataclass
class Upload:
    """A file and what it turned out to hold. The upload widget forgets it on a page switch."""

    name: str
    content: bytes
    reader: Callable[..., Any]
    id: int = field(default_factory=_ids.__next__)
    answers: dict[str, Any] = field(default_factory=dict)
    result: Any = None
    driven_by: str | None = None  # for weights, what was last chosen

    def read(self) -> Any:
        """What the file holds, or the error that says why not."""
        if self.result is None:
            with READING.turn():
                try:
                    self.result = self.reader(self.content, name=self.name, **self.answers)
                except (rc.FormatError, rc.DataError) as error:
                    self.result = error
        return self.result

    def opened(self) -> Any:
        """What the file holds, or None after asking about it or saying what is wrong."""
        if isinstance(self.read(), rc.AmbiguousData | rc.formats.AmbiguousFormat):
            self._ask(self.result)
        elif isinstance(self.result, Exception):
            problem("That file could not be read.", self.result)
        return None if isinstance(self.result, Exception) else self.result

    def _ask(self, doubt: "rc.AmbiguousData | rc.formats.AmbiguousFormat") -> None:
        st.subheader("One question about your file", anchor=False)
        st.text(doubt.question)
        widget = key(f"answer-{self.id}-{len(self.answers)}-{doubt.question}")
        answer = st.selectbox("Your answer", list(doubt.choices), None, key=widget, width=420)
        if answer is not None:
            self.answers[doubt.option], self.result = doubt.choices[answer], None
            st.rerun()


@dataclass
class Desk:
    """What a visitor has brought here and was looking at. Their lab holds it, through reloads."""

    networks: list[Upload] = field(default_factory=list)  # the newest first
    sequences: Upload | None = None
    showing: tuple[str, int] | None = None  # the network, and the Train page's newest run by then

    @property
    def uploads(self) -> list[Upload]:
        return [*self.networks, *filter(None, [self.sequences])]


def desk() -> Desk:
    return current_lab().group("inspect desk", Desk)


def take_in() -> None:
    """Say why a file was refused, and list a saved run among the runs."""
    if refusal := st.session_state.pop("inspect_refusal", None):
        problem("That file was not added.", refusal)
    here = desk()
    for upload in here.networks:
        if upload.reader is _read_run and isinstance(run := upload.read(), rc.Run):
            job = runs.add(run)
            here.networks = [other for other in here.networks if other is not upload]
            preselect("network", f"run {job.id}")


def offer_network() -> None:
    st.file_uploader(
        "Open weights or a saved run",
        key=_box("upload"),
        on_change=_receive_network,
        help="PyTorch (.safetensors, .pt, .npz), ONNX or Keras weights, or a run from the Train "
        "page. No code in a file is ever run.",
    )
    if desk().uploads:
        st.button("Remove my files", icon=":material/delete:", type="tertiary", on_click=_clear)


def own_sequences(rnn: Any) -> tuple[object, Any] | None:
    """A key for the visitor's sequences and the sequences, or None until there are some."""
    with st.sidebar:
        st.file_uploader(
            "Sequences",
            key=_box("sequences"),
            on_change=_receive_sequences,
            help="A table with a row for each step, or a .npy array with one or many sequences.",
        )
    upload = desk().sequences
    if upload is None:
        st.info(f"Upload sequences in the sidebar, with {rnn.input_size} numbers for each step.")
        return None
    data = upload.opened()
    if isinstance(data, rc.data.Table) and len(data.columns) > rnn.input_size:
        columns = st.sidebar.multiselect(
            f"Input columns, in order ({rnn.input_size})",
            named(data.columns),
            data.columns[: rnn.input_size],
            max_selections=rnn.input_size,
            key=key(f"columns-{upload.id}-{rnn.input_size}"),
            persist_state="session",
        )
        values = data.values[:, [data.columns.index(name) for name in columns]]
        return (upload.id, *columns), rc.data.Table(columns, values, notes=data.notes)
    if isinstance(data, np.ndarray) and data.ndim == 3:
        swapped = st.sidebar.toggle(
            f"Sequences come first in {data.shape}",
            rnn.batch_first,
            key=key(f"layout-{upload.id}"),
            help="On: (sequences, steps, inputs). Off: (steps, sequences, inputs).",
            persist_state="session",
        )
        return (upload.id, swapped), data.swapaxes(0, 1) if swapped else data
    return None if data is None else (upload.id, data)


def _receive_network() -> None:
    here = desk()
    if (file := st.session_state[_box("upload")]) is None or not _has_room(file.size, here.uploads):
        return
    content = file.getvalue()
    is_run = kind_of(io.BytesIO(content)) == "run"  # type: ignore[arg-type]
    upload = Upload(file.name, content, _read_run if is_run else rc.formats.load_network)
    usable = [old for old in here.networks if not isinstance(old.result, Exception)]
    here.networks = [upload, *usable][: _MOST_NETWORKS + is_run]  # a run soon leaves this list
    preselect("network", f"file {upload.id}")


def _receive_sequences() -> None:
    if (file := st.session_state[_box("sequences")]) and _has_room(file.size, desk().networks):
        reader = _read_array if file.name.lower().endswith(".npy") else rc.data.read_table
        desk().sequences = Upload(file.name, file.getvalue(), reader)


def _clear() -> None:
    here = desk()
    here.networks, here.sequences = [], None
    forget_results()
    for name in ("upload", "sequences"):
        st.session_state.pop(_box(name), None)
    st.session_state.inspect_boxes = next(_ids)


def _box(name: str) -> str:
    """An upload box's key. Only a new key empties a box."""
    return key(f"{name}-{st.session_state.get('inspect_boxes', '')}")


def _has_room(size: int, staying: list[Upload]) -> bool:
    try:
        recognise().require_room()
        if size + sum(len(upload.content) for upload in staying) > _limits.UPLOAD_BYTES_EACH:
            raise Full(
                f"You can keep {_limits.UPLOAD_BYTES_EACH // _limits.MB} MB of files here. "
                "Press Remove my files, then upload this one again."
            )
    except Full as reason:
        st.session_state.inspect_refusal = str(reason)
        return False
    return True


def _read_run(content: bytes, name: str) -> rc.Run:
    with warnings.catch_warnings():  # about back ends, and the microscope needs none of them
        warnings.simplefilter("ignore")
        return open_run(content)


def _read_array(content: bytes, name: str) -> np.ndarray:
    try:
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, TypeError, SyntaxError, TokenError, OverflowError, MemoryError) as error:
        raise rc.DataError(f"{name} is not a .npy array of numbers ({error}).") from error
