"""Who trains now and who waits. Seats go round the visitors, however many jobs each has."""

import threading
import time
from collections import Counter
from collections.abc import Hashable
from typing import Protocol

from rnncore_app import limits


class Ticket(Protocol):
    owner: Hashable

    def seated(self) -> None:
        """Begin training, without blocking."""


class Full(Exception):
    """The server can take no more just now. The message is for the visitor."""


class Line:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: dict[Hashable, list[Ticket]] = {}  # the owner served longest ago is first
        self._seated: dict[Ticket, float] = {}  # since when

    def __len__(self) -> int:
        with self._lock:
            return len(self._seated) + sum(map(len, self._waiting.values()))

    @property
    def owners_seated(self) -> int:
        with self._lock:
            return len(self._seats_held())

    def tickets_of(self, owner: Hashable) -> list[Ticket]:
        with self._lock:
            return [*self._waiting.get(owner, ()), *(t for t in self._seated if t.owner == owner)]

    def join(self, ticket: Ticket, first: bool = False, brief: bool = False) -> None:
        """`first` goes before its owner's other jobs. `brief`, a single step, needs no seat."""
        with self._lock:
            own = len(self.tickets_of(ticket.owner))
            if own >= limits.QUEUE_EACH:
                raise Full(f"You already have {own} runs in the queue. Let some finish first.")
            # The last fifth is for those with nothing in the queue yet.
            if len(self) >= limits.QUEUE * (0.8 if own else 1):
                raise Full("The queue is full. Nothing was lost: try again in a minute.")
            if brief:
                self._seat(ticket)
                return
            own_line = self._waiting.setdefault(ticket.owner, [])
            own_line.insert(0 if first else len(own_line), ticket)
            self._fill_seats()

    def withdraw(self, ticket: Ticket) -> bool:
        """Leave the line, if still waiting in it."""
        with self._lock:
            if ticket not in self._waiting.get(ticket.owner, ()):
                return False
            self._remove(ticket)
            return True

    def leave_seat(self, ticket: Ticket) -> None:
        with self._lock:
            del self._seated[ticket]
            self._fill_seats()

    def give_way(self, ticket: Ticket) -> bool:
        """Go back in line if someone has a better claim to this seat."""
        with self._lock:
            held, owner = self._seats_held(), ticket.owner
            others = [held[other] for other in self._waiting if other != owner]
            others = [seats for seats in others if seats < limits.SEATS_EACH]
            is_unfair = any(seats < held[owner] - 1 for seats in others)
            is_wanted = owner in self._waiting or any(seats < held[owner] for seats in others)
            is_over = time.monotonic() - self._seated[ticket] >= limits.TURN_SECONDS
            if not (is_unfair or (is_over and is_wanted)):
                return False
            self._waiting[owner] = [*self._waiting.pop(owner, []), ticket]
            self.leave_seat(ticket)
            return True

    def place(self, ticket: Ticket) -> int:
        """1 is next, and 0 is not waiting."""
        with self._lock:
            if ticket not in self._waiting.get(ticket.owner, ()):
                return 0
            rounds, owners = self._waiting[ticket.owner].index(ticket), self._owners_in_order()
            position = owners.index(ticket.owner)
            return sum(
                min(len(self._waiting[owner]), rounds + (k <= position))
                for k, owner in enumerate(owners)
            )

    def _seats_held(self) -> Counter[Hashable]:
        return Counter(ticket.owner for ticket in self._seated)

    def _owners_in_order(self) -> list[Hashable]:
        return sorted(self._waiting, key=self._seats_held().__getitem__)

    def _fill_seats(self) -> None:
        while self._waiting and len(self._seated) < limits.SEATS:
            owner = self._owners_in_order()[0]
            if self._seats_held()[owner] >= limits.SEATS_EACH:
                return
            self._waiting[owner] = self._waiting.pop(owner)
            self._remove(ticket := self._waiting[owner][0])
            self._seat(ticket)

    def _remove(self, ticket: Ticket) -> None:
        self._waiting[ticket.owner].remove(ticket)
        if not self._waiting[ticket.owner]:
            del self._waiting[ticket.owner]

    def _seat(self, ticket: Ticket) -> None:
        self._seated[ticket] = time.monotonic()
        ticket.seated()


LINE = Line()
