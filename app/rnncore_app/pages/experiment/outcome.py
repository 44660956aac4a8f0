"""An experiment's progress, curves and table."""

from dataclasses import asdict
from functools import partial

import streamlit as st

import rnncore as rc
from rnncore.analysis import Summary
from rnncore.analysis._csv import csv_bytes
from rnncore.training import Trial
from rnncore_app import live
from rnncore_app.job import Job
from rnncore_app.pages import inspect
from rnncore_app.text import problem, score, score_name, table


def show(jobs: list[Job]) -> None:
    running = any(job.running for job in jobs)
    st.fragment(_results, run_every=2 if running else None)(jobs, running)


def _results(jobs: list[Job], was_running: bool) -> None:
    ended = [job for job in jobs if not (job.running or job.refused)]
    if was_running and not any(job.running for job in jobs):
        st.rerun()
    _progress(jobs, was_running)
    varied = _varied(jobs)
    trials = [job.result(_as_trial, varied, job.failure) for job in ended]
    if not any(trial.error or trial.run.status in ("finished", "diverged") for trial in trials):
        return
    order = list(dict.fromkeys(_as_trial(job.run, varied, None).label for job in jobs))
    summary = rc.analysis.summarize(sorted(trials, key=lambda trial: order.index(trial.label)))
    left, right = st.columns([3, 2], gap="medium")
    with left:
        st.markdown("**How they learned**")
        alt = "Validation loss over training, for each setting"
        live.chart("curves", rc.plots.sweep_curves(summary), 360, alt, jobs[0].id)
        st.caption("A line is the median seed. Its band runs from the best seed to the worst.")
    with right:
        st.markdown("**Where they ended**")
        live.chart("scores", rc.plots.sweep_scores(summary), 360, "Each seed's score", jobs[0].id)
        st.caption("Where two rows of dots overlap, one run of each could have told either story.")
    _table(summary)
    _offer_inspection(dict(zip(ended, trials, strict=True)))


def _progress(jobs: list[Job], running: bool) -> None:
    unfinished = (job for job in jobs if job.run.status in ("untrained", "paused"))
    left = [job for job in unfinished if job.refused or not job.failure]
    if refusal := next((job.failure for job in left if job.refused), None):
        problem("Some runs could not start. Press Resume when there is room.", refusal)
    with st.container(horizontal=True, vertical_alignment="center"):
        text = f"{len(jobs) - len(left)} of {len(jobs)} runs are done."
        if running and (place := min(job.place for job in jobs if job.running)):
            text += f" The server is busy, and you are number {place} in its queue."
        done = sum(min(job.run.step / job.run.settings.steps, 1) for job in left)
        st.progress((len(jobs) - len(left) + done) / len(jobs), text)
        if left and st.button("Pause" if running else "Resume", "experiment pause"):
            for job in reversed(left) if running else left:
                job.pause(patience=0) if running else job.start()
            st.rerun()


def _table(summary: Summary) -> None:
    columns = {"settings": summary.columns["settings"]}
    for name, baseline in summary.baselines.items():
        spreads = ([score(name, x) for x in group.spread(name)] for group in summary.groups)
        heading = f"test {score_name(name)} (baseline {score(name, baseline)})"
        columns[heading] = ["{} ({} to {})".format(*spread) for spread in spreads]
    columns |= {name: summary.columns[name] for name in ("runs", "diverged", "failed")}
    table(columns)
    st.caption("The median, and the range over the seeds. Diverged runs count too.")
    for group in summary.groups:
        for seed, error in group.failures.items():
            problem("A run failed.", f"{group.label}, seed {seed}: {error}")
    icon = ":material/download:"
    st.download_button(
        "Download table",
        partial(csv_bytes, summary),
        "experiment.csv",
        icon=icon,
        on_click="ignore",
    )


def _offer_inspection(trials: dict[Job, Trial]) -> None:
    labels = {job.id: f"{t.label}, seed {t.run.settings.seed}" for job, t in trials.items()}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = st.selectbox(
            "Look inside one run", labels, format_func=labels.__getitem__, width=320
        )
        if st.button("Open in Inspect", icon=":material/biotech:"):
            inspect.open_on(next(job.run for job in trials if job.id == chosen))


def _varied(jobs: list[Job]) -> tuple[str, ...]:
    settings = [asdict(job.run.settings) for job in jobs]
    differs = (name for name in settings[0] if len({one[name] for one in settings}) > 1)
    return tuple(name for name in differs if name != "seed")


def _as_trial(run: rc.Run, varied: tuple[str, ...], failure: str | None) -> Trial:
    return Trial({name: getattr(run.settings, name) for name in varied}, run, failure)
