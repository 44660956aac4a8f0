"""Work that a page does itself and that takes seconds, so that a class must take turns at it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from rnncore_app import limits


class Turns:
    """First come, first served."""

    def __init__(self, work: str, at_once: int) -> None:
        self._work, self._at_once = work, at_once
        self._line: list[object] = []
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, quietly: bool = False) -> Iterator[None]:
        """Wait, and say so. Streamlit may stop a page wherever it draws, which frees its place.

        A callback must wait `quietly`, because one that is stopped is not called again.
        """
        ticket, note = object(), None
        with self._changed:
            self._line.append(ticket)
        try:
            while place := self._place(ticket, patience=0.5):
                if not quietly:
                    note = note or st.empty()
                    words = f"The server is busy {self._work}. You are **number {place}** in line."
                    note.info(words, icon=":material/hourglass_top:")
            if note:
                note.empty()
            yield
        finally:
            with self._changed:
                self._line.remove(ticket)
                self._changed.notify_all()

    def _place(self, ticket: object, patience: float) -> int:
        """1 is next, and 0 may start."""
        with self._changed:
            self._changed.wait_for(lambda: ticket in self._line[: self._at_once], patience)
            return max(self._line.index(ticket) + 1 - self._at_once, 0)


READING = Turns("reading other people's files", limits.READINGS)
ANALYSING = Turns("analysing other people's networks", limits.ANALYSES)
COMPARING = Turns("with other people's comparisons", limits.COMPARISONS)
