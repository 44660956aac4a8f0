"""The run to take away: its file, its model for other tools, and its Python."""

import io
from functools import partial

import streamlit as st

import rnncore as rc
from rnncore_app.job import Job

_EXPORTS = {".safetensors": "PyTorch weights", ".onnx": "ONNX model"}


def offer_run(job: Job) -> None:
    run = job.run
    with st.expander("Take it with you: download this run, or copy its Python"):
        if job.running:
            st.caption("Pause first, or let training finish.")
            return
        stem = f"{run.task.name}-{run.settings.cell}-step-{run.step}"
        look = {"icon": ":material/download:", "on_click": "ignore"}
        suffixes, about = job.result(_exports_of)
        with st.container(horizontal=True):
            st.download_button("Download run", job.file, f"{stem}.npz", **look)  # type: ignore[arg-type]
            for suffix in suffixes:
                export = partial(_exported, run, suffix)
                st.download_button(_EXPORTS[suffix], export, stem + suffix, **look)  # type: ignore[arg-type]
        st.caption(
            "The run holds the weights, the history **and the data that the run was trained "
            "on**, so share it only where you would share the data. Reopen it in the sidebar, "
            f"or with `rc.load`. {about}"
        )
        st.code(run.to_python(), language="python", wrap_lines=True)


def _exports_of(run: rc.Run) -> tuple[list[str], str]:
    """The formats that give this run's predictions, and what to know about them."""
    if isinstance(run.task, rc.data.Forecast):
        return [], (
            "A forecast has no model for other tools, because its inputs are made from the series' "
            "calendar and past."
        )
    try:
        _exported(run, ".safetensors")
    except rc.FormatError:
        return [".onnx"], "PyTorch weights cannot hold how this data is prepared, but ONNX can."
    if isinstance(run.task, rc.data.Classify):
        return list(_EXPORTS), (
            "The ONNX model gives each class's probability. With the PyTorch weights, take the "
            "softmax of the outputs' mean over the steps."
        )
    return list(_EXPORTS), ""


def _exported(run: rc.Run, suffix: str) -> bytes:
    run.export(file := io.BytesIO(), name=f"model{suffix}")
    return file.getvalue()
