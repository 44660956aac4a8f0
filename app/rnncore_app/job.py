"""A run that trains in the background, in its turn, and so outlives reruns and reloads."""

import io
import itertools
import logging
import math
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from functools import cache
from typing import Any, TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

import rnncore as rc
from rnncore.backends._threads import limit_threads
from rnncore_app.queue.cores import CORES
from rnncore_app.queue.line import LINE, Full
from rnncore_app.queue.replay import SharedReplay
from rnncore_app.queue.stretch import Stretch, watching_time
from rnncore_app.queue.worker import can_travel

T = TypeVar("T")

_CROWD = 4  # up to this many jobs train on threads, which need no time to start
# Seconds of watching in a stretch: about one frame's, since a trip to a worker is costly.
_WATCHED_ALONE, _WATCHED_IN_A_CROWD = 0.08, 1.4
_ids = itertools.count()


class Job:
    """Pages may read `run` and `replay` at any time: a snapshot never changes once it is made."""

    def __init__(self, run: rc.Run) -> None:
        self.id = next(_ids)
        self.run = run
        self.replay = SharedReplay(run)
        self.full_speed = False
        self.watched = False  # a page shows its replay, so workers should keep that up to date
        self.failure: str | None = None
        self.refused = False  # the failure is only that the server was full
        self.owner: Hashable = None
        self._steps: tuple[int, int] = (0, 0)  # from and to, as last asked for
        self._results: dict[Hashable, tuple[object, Any]] = {}
        self.checkpoint: Callable[[bool], None] = lambda stopped: None
        self._make_locks()

    @property
    def running(self) -> bool:
        """Training, or waiting for its turn."""
        return not self._stopped.is_set()

    @property
    def place(self) -> int:
        """Its place in the queue: 1 is next, and 0 is not waiting."""
        return LINE.place(self)

    @property
    def begun(self) -> bool:
        """Training has started, so there is something to lose."""
        return self.run.step > 0 or self.running

    @property
    def starting(self) -> bool:
        """Its turn has come, but it is still waiting for its kernels."""
        return self.running and self.run.step == self._steps[0] and not self.place

    def result(self, compute: Callable[..., T], *arguments: Hashable) -> T:
        """`compute(run, *arguments)`, kept for its latest arguments. Not while it is running."""
        key, kept = (self.run.step, arguments), self._results.get(compute)
        if kept is None or kept[0] != key:
            kept = self._results[compute] = key, compute(self.run, *arguments)
        return kept[1]

    def start(self, steps: int | None = None) -> None:
        """Join the queue. If that is refused, `failure` says why and the run is as it was."""
        run, on_a_page = self.run, get_script_run_ctx(suppress_warning=True)
        visitor = st.session_state.get("visitor") if on_a_page else None
        with self._switch:
            if self.running or run.status == "diverged" or (run.status == "finished" and not steps):
                return
            self._steps = run.step, run.settings.steps if steps is None else run.step + steps
            self.owner, self.failure, self.refused = visitor and visitor.key, None, False
            self._pause.clear()
            self._stopped.clear()
            try:
                if visitor:
                    visitor.require_room()
                LINE.join(self, first=not self.full_speed or self.watched, brief=steps == 1)
            except Full as reason:
                self.failure, self.refused = str(reason), True
                self._stopped.set()

    def step(self) -> None:
        self.start(steps=1)
        self.wait(0.5)

    def pause(self, patience: float = 0.5) -> None:
        with self._switch:
            self._pause.set()
            if LINE.withdraw(self):
                self.checkpoint(True)
                self._stopped.set()
        self.wait(patience)

    def wait(self, seconds: float) -> None:
        self._stopped.wait(seconds)

    def file(self) -> bytes:
        buffer = io.BytesIO()
        with self._busy:
            self.run.save(buffer)
        return buffer.getvalue()

    def seated(self) -> None:
        threading.Thread(target=self._take_turn, daemon=True).start()

    def _take_turn(self) -> None:
        run, due = self.run, time.monotonic()
        try:
            while not self._pause.is_set():
                before = run.step
                self._train_a_stretch()
                if run.step >= self._steps[1] or run.status in ("finished", "diverged"):
                    break
                self.checkpoint(False)
                if not self.full_speed:  # it rests in its seat, and the core goes to another
                    due += watching_time(run.step, run.settings.steps, since=before)
                    # Time lost, as to compiling, is not made up: that would rush the best part.
                    due = max(due, time.monotonic() - 0.1)
                    self._pause.wait(due - time.monotonic())
                with self._switch:
                    if not self._pause.is_set() and LINE.give_way(self):
                        return
        except Exception as error:  # there is no caller on this thread; the page reports it
            logging.getLogger(__name__).exception("Training failed")
            self.failure = f"{type(error).__name__}: {error}"
        self.checkpoint(True)
        LINE.leave_seat(self)
        self._stopped.set()

    def _train_a_stretch(self) -> None:
        with CORES.borrow(self.owner) as worker, self._busy:
            crowded = len(LINE) > _CROWD
            watched = _WATCHED_IN_A_CROWD if crowded else _WATCHED_ALONE
            stretch = Stretch(self._steps[1], math.inf if self.full_speed else watched)
            if self._pause.is_set():
                return
            if crowded and CORES.may_use_processes and can_travel(self.run):
                worker.train(self.replay, stretch, self.watched)
                return
            with limit_threads(1) if len(LINE) > 1 else nullcontext():
                stretch.train(self.run, self._pause.is_set)

    def _make_locks(self) -> None:
        self._pause, self._stopped = threading.Event(), threading.Event()
        self._switch, self._busy = threading.Lock(), threading.Lock()
        self._stopped.set()

    def __getstate__(self) -> dict[str, Any]:
        locks = dict.fromkeys(["_pause", "_stopped", "_switch", "_busy"])
        return vars(self) | locks | {"_results": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_locks()


@cache
def warm_up(cell: str, dtype: str) -> None:
    """Compile a cell's kernels while the student looks at the first picture."""
    settings = {"cell": cell, "dtype": dtype, "steps": 1, "seed": 0}
    threading.Thread(target=rc.train, args=("sine",), kwargs=settings, daemon=True).start()
