"""Runs that belong together, as an experiment's or a lesson's do: on the shelf under one tag."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

import streamlit as st

import rnncore as rc
from rnncore_app.scheduler import Job, compute
from rnncore_app.shelf import Entry
from rnncore_app.text import as_label, problem
from rnncore_app.visitors import current_shelf


class Recipe(NamedTuple):
    task: rc.data.Task
    settings: rc.Settings

    def made(self, run: rc.Run) -> bool:
        """False of a run that has since been trained on, past its planned end."""
        is_alike = run.settings == self.settings and repr(run.task) == repr(self.task)
        return is_alike and run.step <= self.settings.steps


def on_shelf(recipes: Sequence[Recipe], origin: str, tag: str) -> list[Entry]:
    """An entry for each recipe. Those that the tag lacks are added, or ShelfFull is raised."""
    shelf = current_shelf()
    tagged = shelf.find(tag)
    runs = {entry: entry.job.run for entry in tagged}
    found = [next((e for e in tagged if recipe.made(runs[e])), None) for recipe in recipes]
    missing = [(r.task, asdict(r.settings)) for r, e in zip(recipes, found, strict=True) if not e]
    made = []
    if missing:
        shelf.require_room(len(missing))
        made = compute(lambda: [rc.Run(task, **settings) for task, settings in missing])
    return [entry or shelf.add(made.pop(0), origin, tag) for entry in found]


def has_ended(job: Job) -> bool:
    return job.run.status in ("finished", "diverged") and not job.running


def train(jobs: Iterable[Job]) -> None:
    for job in jobs:
        if not has_ended(job):
            job.full_speed = True
            job.start()


def show_progress(jobs: Mapping[str, Job]) -> None:
    """A bar for each, by name, while any of them runs, and a fresh page once none does."""
    for job in jobs.values():
        if job.failure:
            headline = "It cannot start yet." if job.refused else "Training stopped unexpectedly."
            problem(headline, job.failure)
    if running := {name: job for name, job in jobs.items() if job.running}:
        _bars(running)


@st.fragment(run_every=0.5)
def _bars(jobs: Mapping[str, Job]) -> None:
    if not any(job.running for job in jobs.values()):
        for job in jobs.values():
            job.wait(2)  # until it is saved, which gives it its new name
        st.rerun()
    for name, job in jobs.items():
        step, steps = job.run.step, job.run.settings.steps
        state = f"step {step:,} of {steps:,}"
        if place := job.place:
            state = f"waiting for the server, number {place} in the queue"
        elif job.starting:
            state = "getting ready"
        st.progress(min(step / steps, 1.0), f"{as_label(name)}: {state}")
