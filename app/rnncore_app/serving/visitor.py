"""One browser's things on the server, whichever of its tabs is asking."""

import logging
import pickle
import threading
import time
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from rnncore_app.queue.line import LINE, Full
from rnncore_app.queue.packing import pack_into

_log = logging.getLogger(__name__)


class Visitor:
    def __init__(self, key: str) -> None:
        self.key = key
        self.lock = threading.RLock()
        self.lab: Any = None  # `current_lab` makes it
        self.sessions: set[str] = set()
        self.last_seen = time.monotonic()
        self.holds_too_much = False
        self.parked: Path | None = None
        self.parked_bytes = 0
        self._interrupted: list[Any] = []  # the jobs to take up again

    def require_room(self) -> None:
        if self.holds_too_much:
            raise Full(
                "The server's memory is full, and you hold more than your share. Nothing was "
                "lost. Download and reset a large run, or remove your files on Inspect, then try "
                "again in a few seconds."
            )

    def arrive(self, session: str) -> None:
        """Put everything back as it was. To be called by one of this visitor's own pages."""
        with self.lock:
            self.sessions.add(session)
            self.last_seen = time.monotonic()
            if self.parked:
                self._unpark(self.parked)
            interrupted, self._interrupted = self._interrupted, []
            for job in interrupted:
                job.wait(2)
                job.start()

    def interrupt(self) -> None:
        jobs: list[Any] = LINE.tickets_of(self.key)
        self._interrupted += [job for job in jobs if job not in self._interrupted]
        for job in jobs:
            job.pause(patience=0)

    def park(self, file: Path) -> bool:
        """Move the lab from memory to a file. If that fails, it stays."""
        try:
            with file.open("wb") as stream:
                pack_into(stream, (self.lab, self._interrupted))
                self.parked_bytes = stream.tell()
        except Exception:
            _log.exception("An absent visitor's runs could not be moved to disk")
            file.unlink(missing_ok=True)
            return False
        self.parked, self.lab, self._interrupted = file, None, []
        return True

    def forget(self) -> None:
        if self.parked:
            self.parked.unlink(missing_ok=True)
        self.parked, self.lab, self._interrupted = None, None, []

    def _unpark(self, file: Path) -> None:
        try:
            with file.open("rb") as stream:
                self.lab, self._interrupted = pickle.load(stream)
        except Exception:
            _log.exception("A visitor's runs could not be read back from disk")
        file.unlink(missing_ok=True)
        self.parked = None


def current_visitor() -> Visitor | None:
    """None outside a page, as in a script."""
    return st.session_state.get("visitor") if get_script_run_ctx(suppress_warning=True) else None
