"""The sidebar's part: taking a file or pasted text, and choosing what to do with it."""

import streamlit as st

import rnncore as rc
from rnncore_app.page_state import kept
from rnncore_app.pages.train import choices
from rnncore_app.pages.train.link import is_fixed, is_hidden
from rnncore_app.pages.train.notices import notify
from rnncore_app.scheduler import Full
from rnncore_app.settings import FILE
from rnncore_app.shelf import ShelfFull
from rnncore_app.upload import PASTED, USES, Upload
from rnncore_app.visitors import current_shelf, current_visitor


def offer_upload() -> None:
    if is_hidden("upload"):
        return
    st.file_uploader(
        "Upload data, or reopen a run",
        key="upload",
        on_change=_receive,
        disabled=is_fixed("upload"),
        help="A table (CSV, xlsx, JSON, .npy), a text, or a run (.npz) that you downloaded here.",
    )
    # Not a popover, which Tab would skip.
    with st.expander("Or paste it"), st.form("paste", border=False):
        st.text_area("Cells from a spreadsheet, or any text", height=200, **kept("pasted", ""))
        st.form_submit_button("Use this", on_click=_receive_pasted, disabled=is_fixed("upload"))


def choose_use(upload: Upload) -> None:
    state, uploads = st.session_state, current_visitor().uploads.by_id()
    if len(uploads) > 1:
        st.selectbox(
            "File",
            uploads,
            format_func=lambda id: uploads[id].label,
            key="file",
            help="Each file keeps its own runs. Files are removed on the Shelf page.",
            persist_state="session",
        )
    # The upload holds these three, so that they are kept with it on disk.
    state.use = upload.use if upload.is_settled else None
    st.segmented_control(
        "Use it to",
        USES,
        format_func=USES.__getitem__,
        key="use",
        help="Forecast a column, classify labelled sequences, or model a text's next character.",
        on_change=lambda: upload.answer(state.use),
        required=True,
        wrap=False,
        size="small",
        width="stretch",
    )
    table = upload.read() if state.use == "forecast" else None
    if not isinstance(table, rc.data.Table):
        return
    state.target = upload.target
    st.selectbox(
        "Column",
        table.columns,
        key="target",
        help="The column to forecast.",
        on_change=lambda: upload.override(target=state.target),
    )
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


def open_run_file() -> None:
    """Put an uploaded run on the shelf. The callback leaves this to the page, as it may wait."""
    if (content := st.session_state.get("run_file")) is None:
        return
    try:
        current_visitor().require_room()
        entry, notes = current_shelf().add_file(content)
        choices.open_saved(entry)
        for note in notes:
            notify("The run opened with a change.", note)
    except (rc.FormatError, ShelfFull, Full) as error:
        notify("That run could not be opened.", error)
    del st.session_state.run_file


def _receive_pasted() -> None:
    _add(PASTED, st.session_state.pasted.encode("utf-8", "replace"))


def _receive() -> None:
    file = st.session_state.upload
    if file and file.name.lower().endswith(".npz"):
        st.session_state.run_file = file.getvalue()
    elif file:
        _add(file.name, file.getvalue())


def _add(name: str, content: bytes) -> None:
    visitor = current_visitor()
    try:
        visitor.require_room()
        st.session_state.update(file=visitor.uploads.add(name, content).id, task=FILE)
    except (ShelfFull, Full) as reason:
        notify("That file was not added.", reason)
