"""Analyses are computed by a worker, once, however often the page reruns."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import streamlit as st

import rnncore as rc
from rnncore_app.scheduler import compute

T = TypeVar("T")

_MOST_RESULTS = 24


def remembered(key: Hashable, function: Callable[..., T], /, *arguments: Any, **options: Any) -> T:
    """Kept for this tab alone. The result that was used longest ago makes room."""
    results: dict[Hashable, Any] = st.session_state.setdefault("inspect_results", {})
    if key not in results:
        try:
            results[key] = compute(function, *arguments, **options)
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
