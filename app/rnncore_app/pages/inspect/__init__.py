"""The microscope: five views of how a trained network computes."""

import streamlit as st

import rnncore as rc
from rnncore_app.job import Job
from rnncore_app.lab import current_lab
from rnncore_app.look import hold_still
from rnncore_app.text import as_label, explained, problem

from . import choosing, gradients, machine, poking, runs, states, units, uploads
from .widgets import key, switch

_VIEWS = {
    "states": ("State space", states),
    "poke": ("Poke it", poking),
    "units": ("Units and gates", units),
    "gradients": ("Gradients and memory", gradients),
    "machine": ("The machine inside", machine),
}
_PARTS = {"units": units.PARTS, "gradients": gradients.PARTS}


def show() -> None:
    st.set_page_config(page_title="Inspect · RNN Lab")
    messages = st.container(gap="xsmall")  # one place, so that what follows keeps its camera
    with messages:
        choosing.restore()
        _read_url()
        uploads.take_in()
    with st.sidebar:
        st.header("Under the microscope", anchor=False)
        source = choosing.choose_network()
    job, chosen = source if isinstance(source, Job) else None, None
    with messages, explained():
        if job:
            _report(job)
        chosen = choosing.choose_specimen(source)
    with st.sidebar:
        choosing.offer_examples()
        uploads.offer_network()
    if chosen is None:
        return
    with messages:
        _describe(chosen[0], source)
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        titles = {name: title for name, (title, _) in _VIEWS.items()}
        look = switch("View", "look", titles, label_visibility="collapsed")
        with st.container(horizontal=True, wrap=False):
            scope = choosing.choose_moment(*chosen, job)
    view = _VIEWS[look][1]
    with st.container(key=key(f"view-{look}"), gap="xsmall"):
        view.show(scope)
    with st.expander("The same in Python"):
        st.code(view.PYTHON, language="python")
    _write_url(look)


def _read_url() -> None:
    """Follow the link that led here, unless this page wrote it."""
    state, link = st.session_state, st.query_params.to_dict()
    if link == state.get("inspect_link"):
        return
    state.inspect_link = link
    parts = _PARTS.get(link.get("look", ""), {})
    for name, choices in (("look", _VIEWS), ("part", parts), ("example", rc.data.TASKS)):
        if name not in link:
            continue
        if (value := link[name]) not in choices:
            known = ", ".join(choices) or "nothing in this view"
            problem("Part of this link was ignored.", f"{name} can be {known}; got {value[:40]!r}")
        elif name == "example":
            choosing.show_example(value)
        else:
            state[key("look" if name == "look" else f"{link['look']}-part")] = value


def _write_url(look: str) -> None:
    link = {"look": look}
    if look in _PARTS:
        link["part"] = st.session_state[key(f"{look}-part")]
    if link != st.query_params.to_dict():
        st.query_params.from_dict(link)
    st.session_state.inspect_link = link


def _report(job: Job) -> None:
    run = job.run
    if job.running:
        hold_still()
    elif run.status == "diverged":
        st.warning(run.message, icon=":material/trending_up:")
    elif run.status != "finished":
        with st.container(horizontal=True, vertical_alignment="center"):
            label = "Finish training" if run.step else "Train it"
            play = {"icon": ":material/play_arrow:", "key": key("train")}
            st.button(label, type="primary", on_click=runs.train, args=(job,), **play)  # type: ignore[arg-type]
            st.markdown(f"{run.message} Training takes seconds, and changes every picture here.")
    choosing.report_training([job])


def _describe(specimen: rc.analysis.Specimen, source: Job | uploads.Upload) -> None:
    with st.container(key="sidebar-echo"):
        st.text(runs.label(source) if isinstance(source, Job) else source.name)
    if isinstance(source, uploads.Upload):
        _describe_import(specimen, source.result)
    elif notes := specimen.notes:
        with st.expander(f"Good to know ({len(notes)})", expanded=True):
            st.text("\n".join(notes))


def _describe_import(specimen: rc.analysis.Specimen, network: rc.formats.Network) -> None:
    """Every picture rests on these readings of two files, so they stay in view."""
    with st.container(border=True, gap="xxsmall"):
        stages = (f"**{stage}:** {as_label(text)}" for stage, text in network.forward.items())
        st.markdown(" · ".join(stages))
        st.text(" ".join([f"Driven by {specimen.driven_by}.", *specimen.notes]))
    if network.notes:
        with st.sidebar.expander(f"Notes on the weights ({len(network.notes)})"):
            st.text("\n\n".join(network.notes))


def open_on(run: rc.Run) -> None:
    """Leave another page for this one, which opens on the lab's newest job."""
    current_lab().keep("visiting", Job(run))
    st.switch_page(st.Page(show, url_path="inspect"))
