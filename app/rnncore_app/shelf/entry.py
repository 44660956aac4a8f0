"""One run on the shelf: its file, and its job while that is in memory."""

import logging
import time
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

import rnncore as rc
from rnncore_app.job import Job

from .card import Card
from .files import open_run, stamp_of, write_private

SAVE_EVERY_SECONDS = 2.0
_MOST_TIME_SAVING = 0.2  # as a share of training, which only a run of tens of MB reaches
_LONGEST_NAME = 100


class Entry:
    def __init__(self, path: Path, locked: Callable[[], AbstractContextManager[object]]) -> None:
        self.path, self.card = path, Card()
        self.damage: str | None = None  # why the file cannot be opened
        self.save_error: str | None = None  # why the run is only in memory
        self.is_deleted = False
        self.last_used = 0.0
        self._locked = locked
        self._job: Job | None = None
        # A page may still hold a job that was unloaded, and one file must never have two.
        self._find_job: Callable[[], Job | None] = lambda: None
        self._save_due = 0.0

    @property
    def id(self) -> str:
        return self.path.stem

    @property
    def name(self) -> str:
        """Plain text, which may come from a user."""
        return f"#{self.card.number} {self.card.given_name or self.card.summary}"

    @property
    def has_card(self) -> bool:
        return bool(self.card.number) or self._card_path.exists()

    @property
    def loaded(self) -> Job | None:
        return self._find_job()

    @property
    def running(self) -> bool:
        return bool((job := self.loaded) and job.running)

    @property
    def job(self) -> Job:
        """Opens the file if need be. Raises FormatError if that turns out to be damaged."""
        self.last_used = time.monotonic()
        job = self._job = self.loaded
        if job is None:
            with self._locked():
                job = self.loaded or Job(self._open())
                self.hold(job)
        return job

    def file(self) -> bytes:
        job = self.loaded
        return job.file() if job else self.path.read_bytes()

    def rename(self, name: str) -> None:
        """An empty name brings back the automatic one. Raises OSError if it cannot be stored."""
        with self._locked():
            card = replace(self.card, given_name=" ".join(name.split())[:_LONGEST_NAME])
            card.write(self._card_path)
            self.card = card

    def hold(self, job: Job) -> None:
        self._job, self._find_job = job, weakref.ref(job)
        job.checkpoint = self.save

    def unload(self) -> None:
        if not (self.running or self.save_error):
            self._job = None

    def save(self, at_once: bool = True) -> None:
        """Only while the run is not changing. A failure is kept in `save_error`."""
        job, start = self.loaded, time.monotonic()
        if job is None or not (at_once or start >= self._save_due):
            return
        try:
            if not self._holds(job.run):
                self._write(job.file(), job.run)
            self.save_error = None
        except (OSError, rc.FormatError) as error:
            if not self.save_error:
                logging.getLogger(__name__).error("A run could not be saved: %s", error)
            # Without the path, which a student has no use for.
            self._job, self.save_error = job, getattr(error, "strerror", None) or str(error)
        seconds = time.monotonic() - start
        self._save_due = start + max(SAVE_EVERY_SECONDS, seconds / _MOST_TIME_SAVING)

    def refresh(self, next_number: Callable[[], int]) -> None:
        """Follow a file that is new, or that another program has changed."""
        stamp = stamp_of(self.path)
        if stamp == self.card.stamp or self.running or self.save_error:
            return
        with self._locked():
            self._job, self._find_job, self.damage = None, lambda: None, None
            self.card, stamp = Card.read(self._card_path), stamp_of(self.path)
            if stamp == self.card.stamp:
                return
            self.card = replace(self.card, stamp=stamp, number=self.card.number or next_number())
            with suppress(rc.FormatError, OSError):
                self.card = self.card.describing(self._open())
                self.card.write(self._card_path)

    def delete(self) -> None:
        with self._locked():
            self.path.unlink(missing_ok=True)
            self._card_path.unlink(missing_ok=True)
            self.is_deleted = True
        if job := self.loaded:
            job.pause(patience=0)

    @property
    def _card_path(self) -> Path:
        return self.path.with_suffix(".json")

    def _open(self) -> rc.Run:
        try:
            return open_run(self.path)
        except (rc.FormatError, OSError) as error:
            self.damage = getattr(error, "strerror", None) or str(error)
            raise rc.FormatError(f"{self.path.name} cannot be opened. {self.damage}") from error

    def _holds(self, run: rc.Run) -> bool:
        is_there = bool(self.card.stamp) and self.card.stamp == stamp_of(self.path)
        return is_there and (self.card.step, self.card.status) == (run.step, run.status)

    def _write(self, content: bytes, run: rc.Run) -> None:
        with self._locked():
            stored = Card.read(self._card_path)
            # Another server may be training this run too. The steps are the same wherever they
            # are made, so the file with more of them holds the work of both.
            is_behind = stored.stamp == stamp_of(self.path) and stored.step > run.step
            if self.is_deleted or is_behind:
                return
            self.card = (stored if stored.number else self.card).describing(run)
            write_private(self.path, content)
            card = replace(self.card, stamp=stamp_of(self.path))
            card.write(self._card_path)
            self.card = card
