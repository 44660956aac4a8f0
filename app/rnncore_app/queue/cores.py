"""The right to compute, lent for one stretch of training at a time."""

import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from rnncore_app import limits

from .worker import Worker


class Cores:
    def __init__(self, count: int) -> None:
        self.may_use_processes = False  # a server's to allow: a test or a script starts none
        self._free = [Worker() for _ in range(count)]
        self._changed = threading.Condition()
        self._asking: list[Hashable] = []
        self._served: dict[Hashable, float] = {}

    @contextmanager
    def borrow(self, owner: Hashable) -> Iterator[Worker]:
        """A free core goes to the owner who has gone longest without one."""
        with self._changed:
            self._asking.append(owner)
            self._changed.wait_for(lambda: self._free and self._next() == owner)
            self._asking.remove(owner)
            now = time.monotonic()
            recent = {key: when for key, when in self._served.items() if now - when < 600}
            self._served = recent | {owner: now}
            worker = self._free.pop()
            self._changed.notify_all()
        try:
            yield worker
        finally:
            with self._changed:
                self._free.append(worker)
                self._changed.notify_all()

    def _next(self) -> Hashable:
        return min(self._asking, key=lambda owner: self._served.get(owner, 0.0))


CORES = Cores(limits.WORKERS)
