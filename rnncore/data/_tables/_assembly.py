"""From text to names, values and times, oldest row first."""

import re

import numpy as np
from numpy.typing import NDArray

from rnncore.data._tables._cells import Column, counted, shorten
from rnncore.data._tables._dates import Times
from rnncore.data._tables._grid import split_text
from rnncore.data._tables._header import TIME_NAME
from rnncore.data._tables._layout import find_columns
from rnncore.data._tables._numbers import is_numeric, read_numbers
from rnncore.data._tables._review import review_times, review_values
from rnncore.data._tables._times import find_times
from rnncore.errors import DataError


def assemble(
    text: str, separator: str | None, decimal: str | None, dayfirst: bool | None, notes: list[str]
) -> tuple[list[str], NDArray[np.float64], Times | None]:
    grid = split_text(text, separator, decimal)
    times, columns = find_times(find_columns(grid, notes), dayfirst, notes)
    columns = _numeric_columns(columns, notes)
    if times is not None:
        rows = _rows_by_time(times, columns[0].lines, notes)
        in_file_order = np.sort(rows)
        for column in columns:
            column.cells, column.lines = column.cells[in_file_order], column.lines[in_file_order]
        times = times[in_file_order]
    values = read_numbers(columns, grid.separator, decimal, notes)
    if np.isnan(values).all():
        raise DataError("The file holds no numbers that can be read with these options.")
    if times is not None:
        order = np.searchsorted(in_file_order, rows)
        values, times = values[order], _in_coarse_unit(times[order])
        notes += review_times(times)
    elif len(columns) > 1 and TIME_NAME.fullmatch(columns[0].name) and _falls(values[:, 0]):
        notes.append(f"Column {columns[0].name!r} counts down, so the rows were reversed.")
        values = values[::-1].copy()
    for column, series in zip(columns, values.T, strict=True):
        notes += review_values(column.name, series)
    return [column.name for column in columns], values, times


def _numeric_columns(columns: list[Column], notes: list[str]) -> list[Column]:
    numeric = []
    for column in columns:
        if is_numeric(column):
            numeric.append(column)
        elif sample := column.sample():
            notes.append(f"Skipped column {column.name!r}: it holds text, as {shorten(sample[0])}.")
        elif column.named:
            notes.append(f"Skipped column {column.name!r}: it has no values.")
    if not numeric:
        raise DataError("The file has no column of numbers, only dates, text or empty cells.")
    headed = any(column.named for column in columns)
    while len(numeric) > 1 and headed and _is_row_index(numeric[0]):
        notes.append(f"Skipped column {numeric.pop(0).name!r}: it only numbers the rows.")
    return numeric


def _is_row_index(column: Column) -> bool:
    """Whether this is the index that pandas and R save. Sorting or filtering leaves it uneven."""
    unnamed = column.name == "column 1" and not column.named
    if not (unnamed or re.fullmatch(r"Unnamed: 0(\.\d+)?|index", column.name)):
        return False
    numbers = [int(cell) for cell in column.cells if cell.isdecimal() and len(cell) < 10]
    if column.name == "index":  # may as well be a price index
        return numbers == list(range(len(column.cells)))
    return len(set(numbers)) == len(column.cells)


def _rows_by_time(times: Times, lines: NDArray[np.int64], notes: list[str]) -> NDArray[np.int64]:
    """The rows that have a time, oldest first."""
    undated = np.isnat(times)
    if undated.any():
        notes.append(
            f"Skipped {counted(undated.sum(), 'row')} with no readable date, "
            f"starting at line {lines[undated][0]}."
        )
    rows = np.flatnonzero(~undated)
    steps = np.diff(times[rows]).astype(np.int64)
    if (steps >= 0).all():
        return rows
    if (steps <= 0).all():
        notes.append("The file has its newest row first, so the rows were reversed.")
        return rows[::-1]
    notes.append("The rows were out of order, so they were sorted by time.")
    return rows[np.argsort(times[rows], kind="stable")]


def _falls(values: NDArray[np.float64]) -> bool:
    return len(values) > 1 and bool((values[1:] < values[:-1]).all())


def _in_coarse_unit(times: Times) -> Times:
    seconds = times.astype("datetime64[s]")
    return seconds if (seconds == times).all() else times
