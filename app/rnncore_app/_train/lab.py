"""One visitor's lab: their upload, and a job for each thing they have trained on."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import streamlit as st

import rnncore as rc

from .._job import Job

FILE, SAVED = "file", "saved"  # sources besides the built-in tasks
_MOST_JOBS = 12


@dataclass
class Upload:
    """A CSV. The lab holds it, because the upload widget forgets its file on a page switch."""

    name: str
    content: bytes
    answers: dict[str, Any] = field(default_factory=dict)
    result: rc.data.Table | rc.DataError | None = None

    def read(self) -> rc.data.Table | rc.DataError:
        if self.result is None:
            try:
                self.result = rc.data.read_table(self.content, name=self.name, **self.answers)
            except rc.DataError as error:
                self.result = error
        return self.result

    def answer(self, option: str, value: object) -> None:
        self.answers[option], self.result = value, None


class Lab:
    def __init__(self) -> None:
        self.upload: Upload | None = None
        self.saved: rc.Run | None = None
        self.jobs: dict[Hashable, Job] = {}
        self.slots: dict[str, Hashable] = {}  # by source, the job that was last shown
        self.notices: list[tuple[str, str]] = []  # (headline, cause), each shown once
        self.forecast = lru_cache(maxsize=4)(rc.data.Forecast)  # slow to rebuild on a long table

    def keep(self, slot: Hashable, job: Job) -> None:
        """Put a job in its slot. Past the limit, the oldest goes, untrained ones first."""
        leaving = [self.jobs.pop(slot)] if slot in self.jobs else []
        if len(self.jobs) >= _MOST_JOBS:
            leaving.append(self.jobs.pop(min(self.jobs, key=lambda k: self.jobs[k].run.step > 0)))
        for old in leaving:
            old.pause()
        self.jobs[slot] = job


def current_lab() -> Lab:
    if "lab" not in st.session_state:
        st.session_state.lab = Lab()
    return st.session_state.lab
