"""A lesson's runs. Only this module knows about jobs and the Train page's lab."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlencode

import streamlit as st

import rnncore as rc
from rnncore_app.job import Job
from rnncore_app.lab import current_lab
from rnncore_app.pages.train.choices import built_in_task
from rnncore_app.text import as_label, problem

from .lesson import Experiment, Lesson

T = TypeVar("T")

_MOST_KEPT = 4  # trials, for each visitor


def untrained(experiment: Experiment, attempt: int = 0) -> rc.Run:
    """Raises ValueError or BackendUnavailable if its settings do not go together."""
    settings = _settings(experiment, attempt)
    sizes = {size: settings.pop(size) for size in ("length", "horizon") if size in settings}
    return rc.Run(built_in_task(settings.pop("task"), **sizes), **settings)


def train_link(experiment: Experiment, attempt: int = 0) -> str:
    """Relative, so that it works wherever the app is served."""
    settings = _settings(experiment, attempt)
    return "./?" + urlencode({name: str(value).lower() for name, value in settings.items()})


def _settings(experiment: Experiment, attempt: int) -> dict[str, Any]:
    settings = dict(experiment.settings)
    return settings | {"seed": (settings.get("seed", 0) + attempt) % 2**32}


class Trial:
    """One go at a lesson's experiments. They train one at a time, so a class shares fairly."""

    def __init__(self, lesson: Lesson, attempt: int) -> None:
        self._jobs = {each.name: Job(untrained(each, attempt)) for each in lesson.experiments}

    @property
    def runs(self) -> dict[str, rc.Run]:
        return {name: job.run for name, job in self._jobs.items()}

    def result(self, name: str, analysis: Callable[[rc.Run], T]) -> T:
        return self._jobs[name].result(analysis)

    def finish(self) -> bool:
        """Whether the outcome is there. Until then this trains, and shows how far it has got."""
        for job in self._jobs.values():
            if job.failure:
                headline = (
                    "It cannot start yet." if job.refused else "Training stopped unexpectedly."
                )
                problem(headline, job.failure)
                st.button("Try again", on_click=job.start)
                return False
        if self._advance():
            st.fragment(self._progress, run_every=0.4)()
            return False
        return True

    def stop(self) -> None:
        for job in self._jobs.values():
            job.pause(patience=0)

    def _advance(self) -> bool:
        """Start the next run if its turn has come. Returns whether any is still to finish."""
        for job in self._jobs.values():
            if job.running:
                return True
            if job.failure:
                return False
            if job.run.status not in ("finished", "diverged"):
                job.full_speed = True
                job.start()
                return True
        return False

    def _progress(self) -> None:
        if not self._advance():
            st.rerun()
        for name, job in self._jobs.items():
            step, steps = job.run.step, job.run.settings.steps
            state = f"step {step:,} of {steps:,}" if step else "next"
            if job.place:
                state = f"waiting for the server, number {job.place} in the queue"
            elif job.starting:
                state = "getting ready, which takes a few seconds the first time"
            st.progress(min(step / steps, 1.0), f"{as_label(name)}: {state}")


@dataclass
class Progress:
    """By lesson. The visitor's lab holds it, so that it outlasts a reload."""

    predictions: dict[str, str | None] = field(default_factory=dict)
    attempts: dict[str, int] = field(default_factory=dict)


def progress() -> Progress:
    return current_lab().group("lesson progress", Progress)


def trial_of(lesson: Lesson, attempt: int) -> Trial:
    """The same one on every rerun, until the attempt or the lesson's settings change."""
    lab, setup = current_lab(), (lesson.experiments, attempt)
    trials: dict[Hashable, Trial] = dict(lab.groups.get("lessons", {}))  # other tabs share it
    trial = trials.pop(setup, None) or Trial(lesson, attempt)
    if len(trials) >= _MOST_KEPT:
        trials.pop(next(iter(trials))).stop()
    lab.replace_group("lessons", trials | {setup: trial})
    return trial
