"""The sidebar's part: taking a file or pasted text, and choosing what to do with it."""

import warnings

import streamlit as st

import rnncore as rc
from rnncore_app.job import Job
from rnncore_app.lab import FILE, SAVED, Lab
from rnncore_app.pages.train.choices import switch_source
from rnncore_app.pages.train.link import is_fixed, is_hidden
from rnncore_app.turns import READING
from rnncore_app.upload import USES, Upload, open_run


def offer_upload(lab: Lab) -> None:
    if is_hidden("upload"):
        return
    st.file_uploader(
        "Upload data, or reopen a run",
        key="upload",
        on_change=_receive,
        args=(lab,),
        disabled=is_fixed("upload"),
        help="A table (CSV, xlsx, JSON, .npy), a text, or a run (.npz) that you downloaded here.",
    )
    # Not a popover, which Tab would skip.
    with st.expander("Or paste it"), st.form("paste", border=False):
        st.text_area("Cells from a spreadsheet, or any text", key="pasted", height=200)
        st.form_submit_button(
            "Use this", on_click=_receive_pasted, args=(lab,), disabled=is_fixed("upload")
        )


def choose_use(lab: Lab, upload: Upload) -> None:
    state, switch = st.session_state, {"on_change": switch_source, "args": (lab, FILE)}
    kept: dict[str, str] = {"persist_state": "session"}
    if len(lab.uploads) > 1:
        help = "Each file keeps its own runs."
        st.selectbox("File", list(lab.uploads), key="file", help=help, **switch, **kept)  # type: ignore[call-overload]
    state.use = None if upload.doubt else upload.use
    st.segmented_control(
        "Use it to",
        USES,
        format_func=USES.__getitem__,
        key="use",
        help="Forecast a column, classify labelled sequences, or model a text's next character.",
        on_change=lambda: _change(lab, upload, use=state.use),
        required=True,
        wrap=False,
        size="small",
        width="stretch",
    )
    table = upload.read()
    if state.use != "forecast" or not isinstance(table, rc.data.Table):
        return
    help = "The column to forecast."
    st.selectbox("Column", table.columns, key="target", help=help, **switch, **kept)  # type: ignore[call-overload]
    if others := [name for name in table.columns if name != state.target]:
        state.inputs = [name for name in upload.options.get("inputs", ()) if name in others]
        st.multiselect(
            "Also read",
            others,
            key="inputs",
            help="Other columns whose past may help. Their future is never read.",
            placeholder="No other column",
            on_change=lambda: upload.override(inputs=state.inputs),
        )


def _change(lab: Lab, upload: Upload, use: str) -> None:
    upload.answer(use)
    switch_source(lab, FILE)


def _receive_pasted(lab: Lab) -> None:
    _add(lab, "pasted.txt", st.session_state.pasted.encode("utf-8", "replace"))


def _add(lab: Lab, name: str, content: bytes) -> None:
    st.session_state.file = lab.add_upload(name, content)
    switch_source(lab, FILE)


def _receive(lab: Lab) -> None:
    file = st.session_state.upload
    if file is None:
        return
    if not file.name.lower().endswith(".npz"):
        _add(lab, file.name, file.getvalue())
        return
    try:
        with READING.turn(quietly=True), warnings.catch_warnings(record=True) as caught:
            lab.saved = open_run(file.getvalue())
    except rc.FormatError as error:
        lab.notices.append(("That run could not be opened.", str(error)))
        return
    lab.notices += [("The run opened with a change.", str(note.message)) for note in caught]
    lab.keep(SAVED, Job(lab.saved))
    switch_source(lab, SAVED)
