"""A table's rows as a forecast needs them: each time once, and on its calendar."""

from dataclasses import replace

import numpy as np

from ..._checks import one_of
from ...devices import Array
from ...errors import AmbiguousData
from .._tables import Table, require_one_series
from .._words import counted
from .calendar import Calendar, Placement, find_calendar
from .cycles import DAY, on_a_clock

REPEATS = {
    "their mean": "mean",
    "their sum": "sum",
    "the first": "first",
    "the last": "last",
    "each as a step of its own": "keep",
}
_MOST_GROWTH = 3  # a table gets no more than this many rows for each one that it has


def on_calendar(
    table: Table, names: list[str], repeats: str | None, calendar: Calendar | None = None
) -> tuple[Table, list[str]]:
    """These columns with an empty row for each absent date, and notes on what was done.

    The dates go on `calendar` if they fit it, and otherwise on their own.
    """
    if repeats not in ("sum", "keep") or table.times is None:  # those say what several series make
        require_one_series(table)
    values = np.column_stack([table.column(name) for name in names])
    notes: list[str] = []
    times = None if table.times is None else on_a_clock(table.times)
    if repeats is not None:
        one_of("repeats", repeats, REPEATS.values())
    if times is not None and repeats != "keep":
        times, values = _each_time_once(times, values, names, repeats, notes)
        times, values = _with_gaps(times, values, calendar, notes)
    return replace(table, columns=names, values=values, times=times, text={}, names=[]), notes


def _each_time_once(
    times: Array, values: Array, names: list[str], repeats: str | None, notes: list[str]
) -> tuple[Array, Array]:
    times, starts, counts = np.unique(times, return_index=True, return_counts=True)
    if len(times) == len(values):
        return times, values
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    differ = (low < high).any(axis=1)
    is_clock_change = differ & (counts == 2) & _when_clocks_go_back(times)
    if repeats is None and (unclear := differ & ~is_clock_change).any():
        row = unclear.argmax()
        column = (low[row] < high[row]).argmax()
        raise _which_value(
            f"Column {names[column]!r} has different values at the same time, such as "
            f"{low[row, column]:g} and {high[row, column]:g} at {_show(times[row])} "
            f"({counted(unclear.sum(), 'time')} in all)."
        )
    if repeats:
        words = next(words for words, name in REPEATS.items() if name == repeats)
        notes.append(f"Took {words} of the values at each repeated time: {(counts > 1).sum():,}.")
        return times, _combined(values, starts, repeats)
    if copies := (counts - 1)[~differ].sum():
        first = _show(times[(counts > 1) & ~differ][0])
        notes.append(f"Rows that repeat another count once: {copies:,}, starting at {first}.")
    if differ.any():
        notes.append(
            f"Times that come twice as the clocks go back got their mean: {differ.sum():,}."
        )
    return times, np.where(low < high, low / 2 + high / 2, low)


def _which_value(finding: str) -> AmbiguousData:
    choices = ", ".join(map(repr, REPEATS.values()))
    return AmbiguousData(
        f"{finding} Say which to use with repeats=, one of {choices}.",
        "repeats",
        f"{finding} Which should be used?",
        REPEATS,
    )


def _when_clocks_go_back(times: Array) -> Array:
    """The small hours of a Sunday in either hemisphere's autumn, in hourly or finer times."""
    days = times.astype("datetime64[D]")
    months = times.astype("datetime64[M]").astype(np.int64) % 12 + 1
    is_night = np.is_busday(days, weekmask="Sun") & ((times - days) / DAY < 4 / 24)
    is_fine = len(times) > 1 and np.median(np.diff(times) / DAY) < 1.01 / 24
    return is_night & np.isin(months, (3, 4, 9, 10, 11)) & is_fine


def _combined(values: Array, starts: Array, how: str) -> Array:
    """One row for each run of rows from `starts`. Empty cells play no part."""
    known = np.isfinite(values)
    counts = np.add.reduceat(known, starts, dtype=int)
    if how in ("mean", "sum"):
        with np.errstate(over="ignore"):  # Series refuses values that large, by name
            totals = np.nan_to_num(np.add.reduceat(np.nan_to_num(values), starts))
        result = totals / np.maximum(counts, 1) if how == "mean" else totals
    else:
        rows = np.where(known, np.arange(len(values))[:, None], np.nan)
        chosen = (np.fmin if how == "first" else np.fmax).reduceat(rows, starts)
        result = np.take_along_axis(values, np.nan_to_num(chosen).astype(int), axis=0)
    return np.where(counts > 0, result, np.nan)


def _with_gaps(
    times: Array, values: Array, calendar: Calendar | None, notes: list[str]
) -> tuple[Array, Array]:
    near = _without_far_ends(times)
    placement = (calendar and calendar.place(times[near])) or find_calendar(times[near])
    rows = None if placement is None else _rows_to_show(placement)
    if placement is None or rows is None:
        notes.append("The times keep no regular calendar, so the rows count as evenly spaced.")
        return times, values
    kept = near[placement.kept]
    spread = np.full((len(rows), values.shape[1]), np.nan)
    spread[np.searchsorted(rows, placement.rows)] = values[kept]
    all_times = placement.times_of(rows)
    if len(strays := np.delete(times, kept)):
        notes.append(
            "Rows whose times lie off the others' calendar, or far from them, were left out: "
            f"{len(strays):,}, starting at {_show(strays[0])}."
        )
    if len(absent := all_times[~np.isin(rows, placement.rows)]):
        notes.append(f"Absent times became gaps: {len(absent):,}, starting at {_show(absent[0])}.")
    if (np.diff(rows) > 1).any():
        notes.append("Most of the calendar is empty, so its long holes were shortened.")
    return all_times, spread


def _without_far_ends(times: Array) -> Array:
    """The rows but for a few at either end that lie further off than the rest is long."""
    few = max(len(times) // 50, 3)
    if len(times) < 5 * few:
        return np.arange(len(times))
    breaks = np.flatnonzero(np.diff(times) > times[-few - 1] - times[few]) + 1
    return np.arange(
        breaks[breaks <= few].max(initial=0), breaks[breaks > few].min(initial=len(times))
    )


def _rows_to_show(placement: Placement) -> Array | None:
    """Every row from the first to the last, or fewer, or None, if that would be mostly gaps."""
    rows, most = placement.rows, _MOST_GROWTH * len(placement.rows)
    strides = np.diff(rows)
    if strides.sum() > most:  # taking whole cycles out of a hole keeps the season in step
        cycles = placement.calendar.cycles
        fitting = (cycles[name] for name in ("week", "day", "year") if name in cycles)
        cycle = round(next((length for length in fitting if length < len(rows)), 1))
        strides = np.where(strides > 1, (strides - 2) % cycle + 2, 1)
    if strides.sum() > most:
        return None
    since_known = np.arange(strides.sum()) - np.repeat(np.cumsum(strides) - strides, strides)
    return np.r_[np.repeat(rows[:-1], strides) + since_known, rows[-1]]


def _show(time: np.datetime64) -> str:
    return str(np.datetime_as_string(time, unit="auto"))
