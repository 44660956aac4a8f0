"""The linked charts, their sliders, and the feed that keeps them live."""

import random

import streamlit as st

import rnncore as rc
from rnncore_app import live
from rnncore_app.live import Chart
from rnncore_app.page_state import kept
from rnncore_app.scheduler import Job, seconds_between_frames
from rnncore_app.text import score, score_name, scores_beside_baselines
from rnncore_app.worker.results import scores_on_test_data

from .controls import control

_LIVE_DOTS = 600  # fewer than in a still picture, to keep the frames coming


def show(job: Job, running: bool, step: int | None) -> None:
    """The scores and the three charts: live while `running`, and otherwise at `step`."""
    _notice_an_absence()
    live.place("status", "3.2em")
    left, right = st.columns([6, 5], gap="medium")
    with left, st.container(gap="xxsmall"):
        _view_controls()
        alt = "Hidden states of held-out sequences, one dot for each time step"
        live.place("states", "max(340px, min(100vh - 385px, 37vw))", alt)
        st.caption(_how_to_read(job.run))
    with right, st.container(gap="xxsmall"):
        sequence, time = _sequence_controls(job)
        alt = "The network's prediction against the target for one sequence"
        live.place("predictions", "max(215px, min(56vh - 215px, 21vw))", alt)
        alt = "Training and validation loss against the baseline"
        live.place("loss", "max(170px, min(44vh - 170px, 16vw))", alt)
        _feed(job, running, step, sequence, time, _control_values())


def replay_slider(job: Job, running: bool) -> int | None:
    run = job.run
    steps = [0] if running else [snapshot.step for snapshot in run.snapshots]
    usual = run.kept_step if run.kept_step in steps else steps[-1]
    key = f"replay {job.id} {steps[-1]} {running}"  # a new slider after more training
    step = st.select_slider(
        "Replay training",
        steps if len(steps) > 1 else [0, run.settings.steps],
        format_func=lambda k: "once stopped" if running and not k else f"step {k:,}",
        help="Go back to any snapshot. They are closest at the start, where most happens.",
        disabled=len(steps) == 1,
        **kept(key, usual),
    )
    return None if running else step


def _view_controls() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("**Hidden states**", width="stretch")
        for name, label, options in (
            ("view", "View", {"3d": "3-D", "2d": "2-D"}),
            ("color", "Colour by", {"target": "Target", "input": "Input", "time": "Time"}),
        ):
            control(
                *(st.segmented_control, name, label, options),
                format_func=options.__getitem__,
                required=True,
                label_visibility="collapsed",
            )


def _sequence_controls(job: Job) -> tuple[int, int]:
    length, count = job.frame().states.shape[:2]
    last = max(length - 1, 1)
    row = st.container(horizontal=True, wrap=False)
    time = row.slider(
        "Walk through a sequence",
        *(0, last),
        format="t = %d",
        help="Moves the dotted line below and the diamond among the hidden states together.",
        **kept(f"time {last}", last),
    )
    sequence = row.selectbox(
        "Sequence",
        range(count),
        format_func=lambda index: str(index + 1),
        help="Which held-out sequence to follow.",
        width=104,
        **kept(f"sequence {count}", 0),
    )
    return sequence, min(time, length - 1)  # a slider needs two places, even for one


def _control_values() -> dict[object, object]:
    state = st.session_state.to_dict()
    return {k: v for k, v in state.items() if isinstance(v, str | int | float) and k != "play"}


@st.fragment
def _feed(
    job: Job,
    running: bool,
    step: int | None,
    sequence: int,
    time: int,
    controls: dict[object, object],
) -> None:
    # A click in the same instant as a request for a frame reaches only this fragment.
    if running and (not job.running or controls != controls | _control_values()):
        st.rerun()
    state, place = st.session_state, job.place
    dims, color = int(state.view[0]), state.color
    pause = _seconds_between_frames(place)
    showing = job.id, job.run.step, step or 0, dims, color, sequence, time
    holdup = _holdup(job, place) if running else ""
    if running and state.drawn == showing:
        live.feed("frames", {"status": holdup} if holdup else {}, again=pause)
        return
    state.drawn = showing
    run, frame = job.run, job.frame(step)
    most = max(_LIVE_DOTS // run.task.length, 1) if running else None
    states = rc.plots.trajectories(frame, dims, color, sequence, time, most=most)
    cursor = None if running or not run.step else frame.step
    contents: dict[str, Chart | str] = {
        "status": holdup or _status(job, frame, running),
        "states": Chart(states, (job.id, dims)),
        "predictions": Chart(rc.plots.predictions(frame, sequence, time), (job.id, sequence)),
        "loss": Chart(rc.plots.loss(run, cursor, baseline=job.baseline.loss), job.id),
    }
    live.feed("frames", contents, again=pause if running else 0)


def _seconds_between_frames(place: int) -> float:
    seconds = min(1 + place / 5, 4) if place else seconds_between_frames()
    # Or a class that starts together would also ask for every frame together.
    return seconds * random.uniform(0.5, 1.5) if seconds > 1 else seconds


def _notice_an_absence() -> None:
    """A browser drops its charts when a page is shown without them."""
    state = st.session_state
    if state.get("last_run_with_charts", -1) < state.page_runs - 1:
        state.drawn = None
    state.last_run_with_charts = state.page_runs


def _holdup(job: Job, place: int) -> str:
    """Why a running job's charts stand still, if they do."""
    if place:
        reached = f" at step {job.run.step:,}" if job.run.step else ""
        return (
            f"Waiting for a turn{reached}: you are **number {place}** in the queue.\n"
            "Training goes on by itself, so you can look at other pages meanwhile."
        )
    if job.starting:
        return "Getting ready."
    return ""


def _status(job: Job, frame: rc.analysis.Frame, running: bool) -> str:
    run = job.run
    if running:
        headline = f"Training: step **{run.step:,}** of {max(job.last_step, run.settings.steps):,}."
    elif frame.step != run.kept_step:
        headline = f"Replaying step {frame.step:,} of {run.step:,}."
    elif run.status == "untrained":
        headline = f"{run.message} Press **Train** and watch the hidden states sort themselves."
    else:
        headline = "Stopped." if run.status == "diverged" else run.message
    # Test scores come only at the end, so that they play no part in choosing when to stop.
    if not running and run.status == "finished" and frame.step == run.kept_step:
        data, scores = "Test", _test_scores(job)
    else:
        data, scores = "Validation", scores_beside_baselines(frame.scores, job.baseline.scores)
    return f"{headline}\n{data} data: {scores}. Baseline: {run.task.baseline_name}."


def _test_scores(job: Job) -> str:
    metrics, baselines, longer = job.result(scores_on_test_data)
    text = scores_beside_baselines(metrics, baselines)
    for length, scores in longer.items():
        name, value = next(iter(scores.items()))
        text += f". On {length:,} steps: {score_name(name)} **{score(name, value)}**"
    return text


def _how_to_read(run: rc.Run) -> str:
    units = run.model.head.in_features
    state = f"{'top layer’s ' * (run.settings.num_layers > 1)}state h"
    gesture = (
        "turn it, or use the arrow keys"
        if st.session_state.view == "3d"
        else "zoom, double-click to undo"
    )
    return (
        f"Each dot is the {state} ({units} number{'s' * (units > 1)}) at one time step. The bold "
        f"line is the sequence that you are walking through. Drag to {gesture}."
    )
