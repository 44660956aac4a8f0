"""One visitor's lab: their uploads, and a job for each thing they have trained on.

All of a browser's tabs share it. So its dictionaries are replaced rather than changed, which is
safe while another tab goes through them. What it holds must pickle, to be parked on disk.
"""

import itertools
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import streamlit as st

import rnncore as rc
from rnncore_app import limits
from rnncore_app.job import Job
from rnncore_app.queue.line import Full
from rnncore_app.turns import READING
from rnncore_app.upload import Upload
from rnncore_app.visitors import current_visitor

T = TypeVar("T")

FILE, SAVED = "file", "saved"  # sources besides the built-in tasks
_changing = threading.Lock()


class Lab:
    def __init__(self) -> None:
        self.uploads: dict[str, Upload] = {}  # by the name shown
        self.saved: rc.Run | None = None
        self.jobs: dict[Hashable, Job] = {}
        self.groups: dict[str, Any] = {}  # the jobs and small state of other pages, by page
        self.places: dict[str, dict[str, Any]] = {}  # what each source showed, the latest last
        self.notices: list[tuple[str, str]] = []  # (headline, cause), each shown once

    @property
    def is_empty(self) -> bool:
        begun = any(job.begun for job in self.jobs.values())
        return not (begun or self.uploads or self.saved or self.groups)

    @property
    def upload(self) -> Upload | None:
        return self.uploads.get(st.session_state.get("file", ""))

    @property
    def slot(self) -> Hashable:
        """Which job the controls point at: one for each task, and for each use of each file."""
        state = st.session_state
        if state.task != FILE:
            return state.task
        if self.upload and self.upload.use != "forecast":
            return state.file, self.upload.use, None
        return state.get("file"), state.get("target")

    def group(self, page: str, make: Callable[[], T]) -> T:
        """What another page keeps here, made on its first visit."""
        with _changing:
            if page not in self.groups:
                self.groups = self.groups | {page: make()}
        return self.groups[page]

    def replace_group(self, page: str, group: T) -> T:
        with _changing:
            self.groups = self.groups | {page: group}
        return group

    def add_upload(self, name: str, content: bytes) -> str:
        """Returns the name to show. A file that comes again is the same upload, with its runs."""
        for label, upload in self.uploads.items():
            if upload.content == content:
                return label
        try:
            self._require_room_for(content)
        except Full as reason:
            self.notices.append(("That file was not added.", str(reason)))
            return st.session_state.get("file", "")
        with READING.turn(quietly=True):
            upload = Upload(name, content)
        with _changing:
            # Uploads that nothing was trained on go, with their jobs, so a name can be reused.
            kept = self._uploads_in_use()
            self.jobs = {
                k: job for k, job in self.jobs.items() if job.begun or not isinstance(k, tuple)
            }
            labels = (name if copy == 1 else f"{name} ({copy})" for copy in itertools.count(1))
            label = next(label for label in labels if label not in kept)
            self.uploads = kept | {label: upload}
        return label

    def keep(self, slot: Hashable, job: Job) -> None:
        """Put a job in its slot. Past the limit, the oldest goes, untrained ones first."""
        with _changing:
            jobs = self.jobs.copy()
            leaving = [jobs.pop(slot)] if slot in jobs else []
            if len(jobs) >= limits.JOBS_EACH:
                leaving.append(jobs.pop(min(jobs, key=lambda k: jobs[k].begun)))
            self.jobs = jobs | {slot: job}
        for old in leaving:
            old.pause(patience=0)

    def _uploads_in_use(self) -> dict[str, Upload]:
        used = {k[0] for k, job in self.jobs.items() if isinstance(k, tuple) and job.begun}
        return {label: upload for label, upload in self.uploads.items() if label in used}

    def _require_room_for(self, content: bytes) -> None:
        current_visitor().require_room()
        sizes = [len(content), *(len(old.content) for old in self._uploads_in_use().values())]
        if len(sizes) > limits.UPLOADS_EACH or sum(sizes) > limits.UPLOAD_BYTES_EACH:
            raise Full(
                f"You can keep runs on {limits.UPLOADS_EACH} files, of "
                f"{limits.UPLOAD_BYTES_EACH // limits.MB} MB in all. Reset the runs on a file "
                "that you have finished with, then upload this one again."
            )


def current_lab() -> Lab:
    lab = st.session_state.lab = current_visitor().group("lab", Lab)
    return lab
