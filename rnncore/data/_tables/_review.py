"""Notes on what looks wrong in a table that was read correctly. Nothing here changes it."""

import numpy as np
from numpy.typing import NDArray

from rnncore.data._tables._cells import kind_of, month_number
from rnncore.data._words import counted

SENTINELS = [-999999, -99999, -9999, -9999.9, -999.99, -999.9, -999, -99.99, -99.9, -99]
SENTINELS += [-value for value in SENTINELS if value < -999]


def brief(notes: list[str], most: int = 20) -> list[str]:
    """A table of a thousand columns should not get a thousand notes."""
    if len(notes) <= most + 1:
        return notes
    return [*notes[:most], f"There are {len(notes) - most:,} more such notes on later columns."]


def review_values(name: str, values: NDArray[np.float64], gaps: bool) -> list[str]:
    notes = []
    if gaps and (empty := np.isnan(values).sum()):
        notes.append(f"Column {name!r} has {counted(empty, 'gap')} in {len(values):,} rows.")
    suspect = np.isin(values, SENTINELS)
    ordinary = values[~suspect & ~np.isnan(values)]
    if suspect.any() and len(ordinary):
        low, high = float(ordinary.min()), float(ordinary.max())
        margin = (high - low) / 2
        for value, count in zip(*np.unique(values[suspect], return_counts=True), strict=True):
            if not low - margin <= value <= high + margin or value <= -999 < 0 <= low:
                notes.append(
                    f"Column {name!r} holds {value:g} in {counted(count, 'row')}, far from its "
                    f"other values. It was kept; if it means 'missing', pass missing={value:g}."
                )
    return notes


def review_names(names: list[str]) -> list[str]:
    dated = [name for name in names if month_number(name.lower()) or kind_of(name) == "date"]
    if len(dated) < 4:
        return []
    return [
        f"Columns such as {dated[0]!r} are named after times, and each was read as a series of its "
        "own. If time runs along the rows, rearrange the table to have one row for each time."
    ]


def review_times(times: NDArray[np.datetime64]) -> list[str]:
    notes = []
    if len(repeats := times[1:][times[1:] == times[:-1]]):
        notes.append(
            f"Duplicate times in {counted(len(repeats), 'row')}, starting at {_show(repeats[0])}. "
            "All were kept; check that the file does not stack several series."
        )
    distinct = np.append(times[:1], times[1:][times[1:] != times[:-1]])
    steps = np.diff(distinct)
    if len(steps) > 1:
        if steps.min() >= np.timedelta64(28, "D") and np.ptp(steps):  # months vary in length
            steps = np.diff(distinct.astype("datetime64[M]"))
        sizes, counts = np.unique(steps, return_counts=True)
        if len(odd := np.flatnonzero(steps != sizes[counts.argmax()])):
            notes.append(
                f"The times are unevenly spaced at {len(odd):,} of {len(steps):,} steps, starting "
                f"with {_show(distinct[odd[0]])} to {_show(distinct[odd[0] + 1])}."
            )
    return notes


def _show(time: np.datetime64) -> str:
    return str(np.datetime_as_string(time, unit="auto"))
