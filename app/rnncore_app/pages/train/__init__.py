"""Train a network and watch its hidden state form."""

import streamlit as st

import rnncore as rc
from rnncore_app.job import Job
from rnncore_app.lab import FILE, SAVED, Lab, current_lab
from rnncore_app.look import hold_still
from rnncore_app.text import problem

from . import charts, choices, controls, files, link, place, player
from .data import reading, results, sidebar


def show() -> None:
    st.set_page_config(page_title="Train · RNN Lab")
    lab = current_lab()
    is_new_tab = "source" not in st.session_state
    link.read_url(lab)
    if is_new_tab:
        place.restore(lab)
    with st.sidebar:
        st.header("RNN Lab", anchor=False)
        controls.choose_task(lab)
        controls.choose_network()
        sidebar.offer_upload(lab)
    link.write_url()
    place.remember(lab)

    # One container for all messages, so that what follows keeps its place and its camera.
    with st.container():
        while lab.notices:
            problem(*lab.notices.pop(0))
        plan = _plan(lab)
        if plan is None:
            return
        job = player.job_for(lab, plan)
        _introduce(job.run.task)
        if job.run.task.name not in rc.data.TASKS:
            reading.describe(lab, plan.example.task)  # first, as it is worth a look
        standing = _standing(job)
        _warn(job, plan)
    _stage(lab, plan, job, standing)


@st.fragment
def _stage(lab: Lab, plan: player.Plan, job: Job, standing: object) -> None:
    """A click here spares the sidebar, which counts when a class presses Train at once."""
    running = job.running  # read once: all that follows must agree on it
    job.full_speed = st.session_state.full_speed
    if lab.jobs.get(plan.slot) is not job or _standing(job) != standing or lab.notices:
        st.rerun()
    link.write_url()
    place.remember(lab)
    buttons, timeline = st.columns([6, 5], gap="medium", vertical_alignment="center")
    with buttons:
        player.buttons(lab, plan, job, running)
    with timeline:
        step = charts.replay_slider(job, running)
    charts.show(job, running, step)
    results.show(job, running)
    if job.run.task.name in rc.data.TASKS:
        reading.describe(lab, job.run.task)
    files.offer_run(job)
    if running:
        hold_still()


def _plan(lab: Lab) -> player.Plan | None:
    """What the controls ask for, or None after saying why it cannot be had."""
    try:
        task = _task(lab)
        return player.plan_for(lab, task, choices.settings()) if task else None
    except (ValueError, rc.BackendUnavailable) as error:
        problem("The sidebar's settings cannot be trained.", error)
    job = lab.jobs.get(lab.slot)
    if job and job.begun:  # it stays in view, and Reset repeats it
        return player.Plan(lab.slot, job.run)
    return None


def _task(lab: Lab) -> rc.data.Task | None:
    state = st.session_state
    if state.task == SAVED and lab.saved:
        return lab.saved.task
    if state.task == FILE:
        return reading.uploaded_task(lab)
    sizes = [size for size in ("horizon", "length") if size in choices.defaults(state.task)]
    return choices.built_in_task(state.task, **{size: state[size] for size in sizes})


def _introduce(task: rc.data.Task) -> None:
    with st.container(gap="xxsmall"):
        if task.name in rc.data.TASKS:
            st.subheader(task.title, anchor=False)
            st.markdown(task.description)
            return
        st.subheader("Your own data", anchor=False)
        if isinstance(task, rc.data.Forecast):
            rows = f"{len(task.table.values):,} rows"
            st.text(f"Forecasting “{task.target}” in {task.table.source or 'a table'} ({rows}).")
        else:
            st.text(f"{task.title}: {task.description}")


def _standing(job: Job) -> object:
    """What the warnings depend on."""
    return job.failure, job.run.status in ("finished", "diverged") and not job.running


def _warn(job: Job, plan: player.Plan) -> None:
    if job.failure and job.refused:
        st.warning(job.failure, icon=":material/hourglass_top:")
    elif job.failure:
        problem("Training stopped unexpectedly.", job.failure)
    if job.run.status == "diverged" and not job.running:
        st.warning(job.run.message, icon=":material/trending_up:")
    if not plan.matches(job):
        used, over = job.run.settings, job.run.status in ("finished", "diverged")
        st.info(
            f"This run still uses the settings that it started with: {controls.CELLS[used.cell]}, "
            f"{used.hidden_size} units, learning rate {used.lr:g} and so on. "
            f"**{'Train' if over else 'Reset'}** replaces it with one that uses the new ones.",
            icon=":material/tune:",
        )
