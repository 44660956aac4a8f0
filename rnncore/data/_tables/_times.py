"""Which columns tell the time of each row."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnncore.data._tables._cells import CLOCK, Column, kind_of, month_number
from rnncore.data._tables._dates import Times, calendar_days, read_clocks, read_dates
from rnncore.data._tables._header import TIME_NAME

PART_NAMES = {
    "year": "year|yr|yyyy|jahr|año|ano|année|anno",
    "quarter": "quarter|qtr|quartal",
    "month": "month|mon?|mm|monat|mes|mois|mese",
    "day": "day|dy|dd|tag|día|dia|jour|giorno",
    "hour": "hour|hr|hh|stunde|hora|heure",
    "minute": "minute",
    "second": "second|sec",
}
SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")


def find_times(
    columns: list[Column], dayfirst: bool | None, notes: list[str]
) -> tuple[Times | None, list[Column]]:
    """Each row's time (NaT where it is unreadable), and the columns that hold no time."""
    clocks = [column for column in columns if _mostly([CLOCK.match(c) for c in column.sample()])]
    rest = [column for column in columns if column not in clocks]
    times, used = _from_text(rest, dayfirst, notes)
    if times is None:
        times, used = _from_parts(rest, notes)
    if times is None and len(columns) > 1:
        times, used = _from_numbers(rest, notes)
    if times is None:
        for column in columns:
            if _holds_dates(column):
                notes.append(
                    f"Column {column.name!r} has no full dates with a year ({column.quote(0)}), "
                    "so the rows keep the file's order and have no times."
                )
        return None, [column for column in columns if not _holds_dates(column)]
    if clocks and _at_midnight(times):
        times, used = times + read_clocks(clocks[0].cells, notes), [*used, clocks[0]]
    elif _at_midnight(times) and (hours := _named(rest, "hour")) and hours not in used:
        # An hour beside a date is part of the time only if the dates repeat.
        hour = _plain_numbers(hours)
        if 2 * len(np.unique(times)) <= len(times) and _mostly((hour >= 0) & (hour <= 24)):
            times, used = times + _duration(3600 * hour), [*used, hours]
    return times, [column for column in columns if column not in used]


def _from_text(
    columns: list[Column], dayfirst: bool | None, notes: list[str]
) -> tuple[Times | None, list[Column]]:
    for column in filter(_holds_dates, columns):
        remarks: list[str] = []
        times = read_dates(column, dayfirst, remarks)
        if _nearly_all_read(times, [column]):
            notes += remarks
            return times, [column]
    return None, []


def _from_parts(columns: list[Column], notes: list[str]) -> tuple[Times | None, list[Column]]:
    """Times from a year column, refined by month, day, hour and so on as far as they go."""
    used: dict[str, Column] = {}
    for part in ["year", "month", "day", "hour", "minute", "second"]:
        column = _named(columns, part) or (_named(columns, "quarter") if part == "month" else None)
        if column is None:
            break
        used[part] = column
    if not used:
        return None, []
    part_values = {part: _plain_numbers(column) for part, column in used.items()}
    if month := used.get("month"):
        words = np.array([month_number(cell.lower().strip(".")) for cell in month.cells])
        numbers = np.where(words > 0, words, part_values["month"])
        part_values["month"] = numbers if month is _named(columns, "month") else 3 * numbers - 2
    times = calendar_days(*(part_values.get(part, 1) for part in ["year", "month", "day"]))
    for part, seconds in [("hour", 3600), ("minute", 60), ("second", 1)]:
        if part in used:
            times = times + _duration(seconds * part_values[part])
    if not _nearly_all_read(times, list(used.values())):
        return None, []
    notes.append(f"Took the times from {', '.join(repr(c.name) for c in used.values())}.")
    return times, list(used.values())


def _from_numbers(columns: list[Column], notes: list[str]) -> tuple[Times | None, list[Column]]:
    for column in columns:
        if column is columns[0] or TIME_NAME.search(column.name):
            for description, times in _numeric_readings(column):
                if _nearly_all_read(times, [column]):
                    notes.append(f"Read column {column.name!r} as {description}.")
                    return times, [column]
    return None, []


def _numeric_readings(column: Column) -> list[tuple[str, Times]]:
    """The ways in which a column of numbers could be times. Each needs a name or order to match."""
    values = _plain_numbers(column)
    steps = np.diff(values[~np.isnan(values)])
    ordered = len(steps) > 0 and bool((steps >= 0).all() or (steps <= 0).all())
    named = bool(TIME_NAME.search(column.name))

    def within(low: float, high: float) -> NDArray[np.float64]:
        return np.where((values >= low) & (values < high), values, np.nan)

    readings = []
    if named or ordered:
        n = within(1500_00_00, 2200_00_00)
        readings.append(("YYYYMMDD dates", calendar_days(n // 10_000, n // 100 % 100, n % 100)))
    if named:
        n = within(1500_00, 2200_00)
        readings.append(("YYYYMM months", calendar_days(n // 100, n % 100, 1)))
    if (named or not column.named) and ordered and (np.abs(steps) == 1).all():
        readings.append(("years", calendar_days(within(1500, 2200), 1, 1)))
    if re.search(r"date|datum|fecha", column.name, re.IGNORECASE) and named:
        seconds = np.round(within(10_000, 80_000) * 86_400)
        readings.append(("a spreadsheet's day numbers", SPREADSHEET_EPOCH + _duration(seconds)))
    if named:
        for unit, scale in [("seconds", 1), ("milliseconds", 1e3), ("nanoseconds", 1e9)]:
            since_1970 = _duration(within(3e8 * scale, 4e9 * scale) / scale)
            readings.append((f"Unix time in {unit}", np.datetime64(0, "us") + since_1970))
    return readings


def _named(columns: list[Column], part: str) -> Column | None:
    return next((c for c in columns if re.fullmatch(PART_NAMES[part], c.name.lower())), None)


def _holds_dates(column: Column) -> bool:
    return _mostly([kind_of(cell) == "date" for cell in column.sample()])


def _mostly(found: "list[object] | NDArray[np.bool_]") -> bool:
    return 2 * sum(map(bool, found)) > len(found)


def _nearly_all_read(times: Times, columns: list[Column]) -> bool:
    """Rows without a time are left out, so allow only a few of them."""
    unread = np.isnat(times)
    filled = np.any([column.cells != "" for column in columns], axis=0)
    return (unread & filled).sum() <= max(1, len(times) // 10) and 2 * unread.sum() < len(times)


def _at_midnight(times: Times) -> bool:
    return bool((np.isnat(times) | (times == times.astype("datetime64[D]"))).all())


def _plain_numbers(column: Column) -> NDArray[np.float64]:
    cells = np.array([cell.replace(",", ".").lstrip("Qq") for cell in column.cells], dtype=object)
    values = np.asarray(pd.to_numeric(cells, errors="coerce"), dtype=np.float64)
    return np.where(np.abs(values) < 1e19, values, np.nan)  # nothing larger can be a time


def _duration(seconds: NDArray[np.float64]) -> NDArray[np.timedelta64]:
    return np.round(np.where(np.abs(seconds) < 1e11, seconds, np.nan) * 1e6).astype("m8[us]")
