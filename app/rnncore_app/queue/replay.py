"""A replay that two tabs and a worker may all advance."""

import threading
from typing import Any

import rnncore as rc
from rnncore.training._run_file import RunState


class SharedReplay(rc.analysis.Replay):
    def __init__(self, run: rc.Run) -> None:
        super().__init__(run)
        self._lock = threading.Lock()

    def frame(self, step: int | None = None) -> rc.analysis.Frame:
        with self._lock:
            return super().frame(step)

    def progress(self) -> tuple[RunState, list[Any]]:
        """The run's state and the projections so far. They share snapshots, so travel together."""
        return self._run._state(), self._followed[:]

    def take_over(self, state: RunState, followed: list[Any]) -> None:
        with self._lock:
            self._run._restore(state)
            self._followed = followed
            if state.losses and state.settings.backend != "numpy":  # a worker has compiled them
                self._run._ready_backend = "auto"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())
