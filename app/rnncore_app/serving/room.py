"""Every visitor, and what becomes of those who have gone: stopped, parked on disk, forgotten."""

import secrets
import tempfile
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from rnncore_app import limits
from rnncore_app.queue.line import LINE
from rnncore_app.queue.packing import weigh

from .visitor import Visitor

# Pages wait while runs are written out, so a class that leaves together goes a few at a time.
_PARKED_AT_ONCE = 5


class Room:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._visitors: dict[str, Visitor] = {}

    def __len__(self) -> int:
        return len(self._visitors)

    def enter(self, key: str, now: float) -> Visitor:
        with self._lock:
            visitor = self._visitors.setdefault(key, Visitor(key))
            visitor.last_seen = now
            return visitor

    def tidy(self, now: float, is_connected: Callable[[str], bool], stop: bool = True) -> list[str]:
        """Returns the sessions to close, since they still refer to what has been parked."""
        with self._lock:
            everyone = list(self._visitors.values())
        for visitor in everyone:
            if any(map(is_connected, visitor.sessions.copy())):
                visitor.last_seen = now
        everyone.sort(key=lambda visitor: visitor.last_seen)
        shared: set[int] = set()
        weights = {v: weigh(v.lab, shared) for v in everyone if v.lab is not None}
        ended: list[str] = []
        parked = 0
        for visitor in everyone:
            with visitor.lock:
                absent, is_tight = now - visitor.last_seen, sum(weights.values()) > limits.MEMORY
                if stop and absent >= limits.STOP_AFTER:
                    visitor.interrupt()
                is_due = absent >= limits.PARK_AFTER and parked < _PARKED_AT_ONCE
                is_due = is_due or (is_tight and absent > 0)
                had_lab = visitor.lab is not None and not visitor.lab.is_empty
                if is_due and not LINE.tickets_of(visitor.key) and self._park(visitor):
                    parked += had_lab
                    weights.pop(visitor, None)
                    ended += visitor.sessions
                    visitor.sessions.clear()
        share = limits.MEMORY / max(len(weights), 1)
        is_tight = sum(weights.values()) > limits.MEMORY
        for visitor in everyone:
            visitor.holds_too_much = is_tight and weights.get(visitor, 0) > share
        self._forget_the_longest_gone(everyone, now)
        return ended

    @cached_property
    def _folder(self) -> "tempfile.TemporaryDirectory[str]":
        """Only this user can open it, and it is removed when the server stops."""
        return tempfile.TemporaryDirectory(prefix="rnn-lab-")

    def _park(self, visitor: Visitor) -> bool:
        if visitor.lab is not None and visitor.lab.is_empty:
            visitor.forget()
        return visitor.lab is None or visitor.park(Path(self._folder.name, secrets.token_hex(8)))

    def _forget_the_longest_gone(self, everyone: list[Visitor], now: float) -> None:
        on_disk = 0
        for visitor in reversed(everyone):
            with visitor.lock, self._lock:
                absent = now - visitor.last_seen
                on_disk += visitor.parked_bytes if visitor.parked else 0
                if visitor.parked:
                    is_kept = on_disk <= limits.PARKED_BYTES
                else:
                    is_kept = visitor.lab is not None or absent < limits.PARK_AFTER
                is_training = bool(LINE.tickets_of(visitor.key))
                if (
                    absent > 0
                    and not is_training
                    and (absent >= limits.FORGET_AFTER or not is_kept)
                ):
                    visitor.forget()
                    del self._visitors[visitor.key]


ROOM = Room()
