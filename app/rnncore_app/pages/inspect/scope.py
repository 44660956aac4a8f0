"""What every view shares: the specimen, the sequence and time step, and earlier results."""

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import streamlit as st

import rnncore as rc
from rnncore_app.job import Job
from rnncore_app.turns import ANALYSING

T = TypeVar("T")

_MOST_RESULTS = 24
_SLOW = (rc.analysis.fixed_points, rc.analysis.lyapunov)  # the others take hundredths of a second


@dataclass(frozen=True)
class Scope:
    specimen: rc.analysis.Specimen
    identity: Hashable  # changes whenever the specimen does
    job: Job | None  # None for imported weights
    sequence: int
    time: int

    @property
    def steps(self) -> int:
        return int(self.specimen.lengths[self.sequence])

    def analyse(self, analysis: Callable[..., T], *arguments: Hashable, **options: Hashable) -> T:
        """`analysis(specimen, ...)`, computed once however often the page reruns."""
        call = (self.identity, analysis, arguments, *options.items())
        return remembered(
            call, lambda: analysis(self.specimen, *arguments, **options), analysis in _SLOW
        )


def remembered(key: Hashable, compute: Callable[[], T], slow: bool = False) -> T:
    """Kept for this tab alone. The result that was used longest ago makes room."""
    results: dict[Hashable, Any] = st.session_state.setdefault("inspect_results", {})
    if key not in results:
        with ANALYSING.turn() if slow else nullcontext():
            try:
                results[key] = compute()
            except rc.analysis.NotApplicable as refusal:  # or it would wait its turn at each rerun
                results[key] = rc.analysis.NotApplicable(*refusal.args)
    results[key] = results.pop(key)
    if len(results) > _MOST_RESULTS:
        del results[next(iter(results))]
    if isinstance(results[key], rc.analysis.NotApplicable):
        raise rc.analysis.NotApplicable(*results[key].args)
    return results[key]


def forget_results() -> None:
    st.session_state.pop("inspect_results", None)
