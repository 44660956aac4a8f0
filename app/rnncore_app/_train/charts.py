"""The linked charts, their sliders, and the timer that keeps them live."""

from dataclasses import dataclass

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import rnncore as rc

from .._job import Job
from .._live_chart import live_chart
from .._text import scores_beside_baselines
from .controls import bound

_FRAME_SECONDS = 0.2


@dataclass(frozen=True)
class _Slots:
    """Places for what changes with every frame. Widgets stay outside, and so hold still."""

    progress: DeltaGenerator
    status: DeltaGenerator
    states: DeltaGenerator
    predictions: DeltaGenerator
    loss: DeltaGenerator


def show(job: Job, running: bool, timeline: DeltaGenerator) -> None:
    step = None if running else _replay_slider(job, timeline)
    status = st.container(gap="xxsmall")
    left, right = st.columns([6, 5], gap="medium")
    with left, st.container(gap="xxsmall"):
        _view_controls()
        states = st.container(gap="xxsmall")
    with right, st.container(gap="xxsmall"):
        sequence, time = _sequence_controls(job)
        predictions = st.container()
        loss = st.container()
    slots = _Slots(timeline, status, states, predictions, loss)
    draw = st.fragment(_draw, run_every=_FRAME_SECONDS if running else None)
    draw(job, running, slots, step, sequence, time)


def _replay_slider(job: Job, timeline: DeltaGenerator) -> int:
    steps = job.replay.steps
    return timeline.select_slider(
        "Replay training",
        steps if len(steps) > 1 else [0, job.run.settings.steps],
        job.run.kept_step if job.run.kept_step in steps else steps[-1],
        format_func="step {:,}".format,
        key=f"replay {job.id} {job.run.step}",  # a new slider, at the end, after more training
        help="Go back to any snapshot. They are closest at the start, where most happens.",
        disabled=len(steps) == 1,
    )


def _view_controls() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("**Hidden states**", width="stretch")
        for name, label, options in (
            ("view", "View", {"3d": "3-D", "2d": "2-D"}),
            ("color", "Colour by", {"target": "Target", "input": "Input", "time": "Time"}),
        ):
            st.segmented_control(
                label,
                options,
                format_func=options.__getitem__,
                required=True,
                label_visibility="collapsed",
                **bound(name),
            )


def _sequence_controls(job: Job) -> tuple[int, int]:
    last, count = job.run.task.length - 1, job.replay.sequences
    walk, which = st.columns([3, 1], vertical_alignment="top")
    time = walk.slider(
        "Walk through a sequence",
        *(0, last, last),
        format="t = %d",
        key=f"time {last}",
        help="Moves the dotted line below and the diamond among the hidden states together.",
    )
    sequence = which.selectbox(
        "Sequence",
        range(count),
        format_func=lambda index: str(index + 1),
        key=f"sequence {count}",
        help="Which held-out sequence to follow.",
    )
    return sequence, time


def _draw(
    job: Job, running: bool, slots: _Slots, step: int | None, sequence: int, time: int
) -> None:
    if running and not job.running:
        st.rerun()  # the buttons and the replay slider change, and the timer stops
    run, frame, state = job.run, job.replay.frame(step), st.session_state
    if running:
        total = run.settings.steps
        slots.progress.progress(min(run.step / total, 1.0), f"Step {run.step:,} of {total:,}")
    with slots.status:
        _status(job, frame, running)
    dims = int(state.view[0])
    with slots.states:
        live_chart(
            rc.plots.trajectories(frame, dims, state.color, sequence, time),
            "states",
            "max(340px, 100vh - 385px)",
            "Hidden states of held-out sequences, one dot for each time step",
            view=(job.id, dims, state.color),
        )
        st.caption(_how_to_read(frame, dims, run.settings.num_layers))
    with slots.predictions:
        live_chart(
            rc.plots.predictions(frame, sequence, time),
            "predictions",
            "max(220px, 56vh - 200px)",
            "The network's prediction against the target for one sequence",
            view=(job.id, sequence),
        )
    with slots.loss:
        live_chart(
            rc.plots.loss(run, None if running or not run.step else frame.step),
            "loss",
            "max(180px, 44vh - 155px)",
            "Training and validation loss against the baseline",
            view=job.id,
        )


def _status(job: Job, frame: rc.analysis.Frame, running: bool) -> None:
    run = job.run
    if job.starting:
        headline = "Getting the fast kernels ready. The first time, compiling takes a few seconds."
    elif running:
        headline = "Training. Drag the hidden states to turn them."
    elif frame.step != run.kept_step:
        headline = f"Replaying step {frame.step:,} of {run.step:,}."
    elif run.status == "untrained":
        headline = f"{run.message} Press **Train** and watch the hidden states sort themselves."
    else:
        headline = "Stopped." if run.status == "diverged" else run.message
    # Test scores come only at the end, so that they play no part in choosing when to stop.
    if not running and run.status == "finished" and frame.step == run.kept_step:
        data, scores = "Test", scores_beside_baselines(job.test_scores, run.baselines)
    else:
        data, scores = "Validation", scores_beside_baselines(frame.scores, job.replay.baselines)
    baseline = f":gray[The baseline is to {run.task.baseline_name}.]"
    st.markdown(f"{headline}  \n{data} data: {scores}. {baseline}")


def _how_to_read(frame: rc.analysis.Frame, dims: int, layers: int) -> str:
    units, explained = frame.states.shape[-1], frame.projections[dims].explained.sum()
    state = f"{'top layer’s ' * (layers > 1)}state h ({units} number{'s' * (units > 1)})"
    return (
        f"Each dot is the {state} at one time step, coloured by {st.session_state.color}. "
        f"These {dims} axes explain **{explained:.0%}** of its variance. "
        "The bold line is the sequence that you are walking through."
    )


def show_forecast(job: Job, running: bool) -> None:
    st.markdown("**The whole series, and what comes next**")
    if running or job.run.status != "finished":
        st.caption("The test period and the forecast appear here when training has finished.")
        return
    result = job.backtest
    chart, table = st.columns([4, 1])
    with chart:
        alt = "The series, the predictions for its test period, and the forecast"
        live_chart(rc.plots.forecast(result), "forecast", "340px", alt, view=job.id)
    table.dataframe(
        {"When": result.future_labels, "Forecast": result.forecast},
        hide_index=True,
        height=min(35 * len(result.forecast) + 38, 340),
    )
