"""The controls that put something under the microscope."""

from collections.abc import Hashable
from functools import cache, partial
from typing import Any

import streamlit as st

import rnncore as rc
from rnncore_app.job import Job
from rnncore_app.text import problem

from . import runs, uploads
from .scope import Scope, remembered
from .widgets import kept, key, preselect, select, switch

_NOISE, _OWN = "noise", "own"
_PREVIEW = 22  # symbols of a sequence, in the list of them


@cache
def built_in_tasks() -> dict[str, rc.data.Task]:
    return {name: rc.data.get_task(name) for name in rc.data.TASKS}


def restore() -> None:
    """A new tab opens on what the visitor was last looking at."""
    if "inspect_newest" not in st.session_state:
        network, st.session_state.inspect_newest = uploads.desk().showing or ("", -1)
        preselect("network", network)


def choose_network() -> Job | uploads.Upload:
    """A run made since the last visit is chosen, since it is what the student came to see."""
    state, jobs = st.session_state, runs.all_jobs() or [runs.example("flipflop")]
    if state.inspect_newest < runs.newest_from_training():
        state.inspect_newest = runs.newest_from_training()
        preselect("network", f"run {state.inspect_newest}")
    sources: dict[str, Job | uploads.Upload] = {f"run {job.id}": job for job in jobs}
    sources |= {f"file {upload.id}": upload for upload in uploads.desk().networks}
    labels: dict[str, str] = {}
    for name, source in reversed(sources.items()):
        label = runs.label(source) if isinstance(source, Job) else source.name
        copies = sum(other.startswith(label) for other in labels.values())
        labels[name] = label + f" ({copies + 1})" * bool(copies)
    chosen = select("Network", "network", dict(reversed(labels.items())))
    uploads.desk().showing = chosen, state.inspect_newest
    return sources[chosen]


def offer_examples() -> None:
    def chosen() -> None:
        task, st.session_state[key("example")] = st.session_state[key("example")], None
        if task:
            runs.train(show_example(task))

    tasks = built_in_tasks()
    st.selectbox(
        "Train an example",
        list(tasks),
        None,
        lambda name: tasks[name].title,
        key("example"),
        "Trains the task with its usual settings. The Train page lets you change them.",
        chosen,
        placeholder="Choose a task",
    )


def show_example(task: str) -> Job:
    job = runs.example(task)
    st.session_state.inspect_newest = runs.newest_from_training()
    preselect("network", f"run {job.id}")
    return job


def choose_specimen(source: Job | uploads.Upload) -> tuple[rc.analysis.Specimen, Hashable] | None:
    """The specimen and its identity, or None after saying what is needed first."""
    options: dict[str, Any] = {}
    if isinstance(source, Job):
        network, rnn, data, origin = source.run, source.run.model.rnn, None, ("run", source.id)
        options["step"] = _choose_snapshot(source)
    else:
        network = source.opened()
        with st.sidebar:
            uploads.offer_to_reopen(source)
        if network is None:
            return None
        rnn = network.rnn
        if (driven := _choose_data(source, network)) is None:
            return None
        origin, data = (source.id, source.readings, driven[0]), driven[1]  # type: ignore[assignment]
    with st.sidebar:
        if rnn.num_layers > 1:
            layers = {k: str(k) for k in reversed(range(rnn.num_layers))}
            options["layer"] = select("Layer (0 reads the input)", "layer", layers)
        if rnn.bidirectional:
            directions = {"forward": "Forward", "reverse": "Reverse"}
            options["direction"] = switch("Direction", "direction", directions)

    def starting_at(first: int) -> tuple[rc.analysis.Specimen, Hashable]:
        identity = (origin, first, *options.items())
        make = partial(rc.analysis.Specimen, network, data, first=first, **options)
        return remembered(identity, make), identity

    return starting_at(_choose_first(starting_at(0)[0], origin))


def choose_moment(specimen: rc.analysis.Specimen, identity: Hashable, job: Job | None) -> Scope:
    """The sequence and time step that all the views share."""
    labels = {k: str(specimen.first + k + 1) for k in range(len(specimen.lengths))}
    if specimen.symbolic:
        previews = (specimen.separator.join(specimen.symbols(k)) for k in labels)
        for k, text in enumerate(previews):
            labels[k] += f":  {text[:_PREVIEW]}" + "…" * (len(text) > _PREVIEW)
    # A short string shows little, so start with the longest.
    name = f"sequence-{specimen.first}-{specimen.symbolic}-{specimen.lengths.tobytes().hex()}"
    longest = int(specimen.lengths.argmax())
    sequence = select("Sequence", name, labels, longest, width=200 if specimen.symbolic else 100)
    last = max(int(specimen.lengths[sequence]) - 1, 0)
    if st.session_state.get("inspect_last") != last:
        st.session_state.inspect_last = st.session_state[key("time")] = last
    state = kept("time", last, lambda time: time <= last)
    time = st.slider("Time step", 0, max(last, 1), format="t = %d", disabled=not last, **state)
    return Scope(specimen, identity, job, sequence, time)


def report_training(jobs: list[Job]) -> None:
    """Progress bars while any of the jobs runs, and a fresh page once none does."""
    for job in jobs:
        if job.failure:
            problem("Training stopped unexpectedly.", job.failure)
    if running := [job for job in jobs if job.running]:
        _progress(running)


@st.fragment(run_every=0.5)
def _progress(jobs: list[Job]) -> None:
    if not any(job.running for job in jobs):
        st.rerun()
    for job in jobs:
        run, cell = job.run, runs.cell_of(job)
        text = f"Training the {cell}: step {run.step:,} of {run.settings.steps:,}"
        if place := job.place:
            text = f"The server is busy. The {cell} is number {place} in its queue."
        waiting = f"Compiling the {cell}’s fast kernels. The first time, this takes a few seconds."
        st.progress(min(run.step / run.settings.steps, 1.0), waiting if job.starting else text)


def _choose_first(specimen: rc.analysis.Specimen, origin: Hashable) -> int:
    """Where there are more sequences than the views can hold, which ones they get."""
    count, total = len(specimen.lengths), specimen.total
    if count == total:
        return 0
    label = f"Show {count} of {total:,} sequences, from number"
    state = kept(f"first-{hash(origin)}", 1)
    return st.sidebar.number_input(label, 1, total, step=count, **state) - 1


def _choose_snapshot(job: Job) -> int:
    run, steps = job.run, job.replay.steps
    if job.running or len(steps) == 1:
        return steps[-1]
    return st.sidebar.select_slider(
        "After this much training",
        steps,
        run.kept_step,
        lambda step: f"step {step:,}",
        key(f"snapshot-{job.id}-{steps[-1]}"),
        "Go back to any snapshot, to see how the mechanism formed.",
        persist_state="session",
    )


def _choose_data(upload: uploads.Upload, network: rc.formats.Network) -> tuple[object, Any] | None:
    rnn, outputs = network.rnn, network.head.out_features if network.head else None
    tasks = {name: t for name, t in built_in_tasks().items() if t.input_size == rnn.input_size}
    if network.embedding:
        tasks = {name: task for name, task in tasks.items() if task.symbolic}
    fitting = {name: t for name, t in tasks.items() if outputs in (None, t.output_size)} or tasks
    choices = {
        _NOISE: "Random tokens" if network.embedding else "Random noise",
        _OWN: "My own sequences",
    }
    choices |= {name: task.title for name, task in fitting.items()}
    with st.sidebar:
        hint = "Tasks are listed if their sizes fit. A file does not say what it was trained on."
        choice = select(
            "Drive it with",
            f"data-{upload.id}-{upload.readings}",
            choices,
            upload.driven_by,
            help=hint,
        )
    upload.driven_by = choice
    return uploads.own_sequences(network) if choice == _OWN else (choice, fitting.get(choice))
