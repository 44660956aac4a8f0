"""From a column of cells to numbers."""

import math
from collections import Counter
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from rnncore.data._tables._cells import DIGITS, MISSING, NUMBER, Column, counted, decimal_marks
from rnncore.errors import AmbiguousData

GROUP_MARKS = {
    ".": str.maketrans("", "", ",'’"),
    ",": str.maketrans(",", ".", ".'’"),
}


def is_numeric(column: Column) -> bool:
    sample = column.sample()
    return bool(sample) and 2 * sum(bool(decimal_marks(cell)) for cell in sample) >= len(sample)


def read_numbers(
    columns: list[Column], separator: str, decimal: str | None, notes: list[str]
) -> NDArray[np.float64]:
    """The columns' values as [rows, columns], with NaN where a cell is missing or unreadable."""
    evidence = [decimal or _evident_mark(column) for column in columns]
    seen = set(evidence) - {None}
    shared = seen.pop() if len(seen) == 1 else None
    marks = [
        mark or _guess_mark(column, shared, separator, notes)
        for column, mark in zip(columns, evidence, strict=True)
    ]
    if "," in marks and decimal is None:
        notes.append("Read commas in numbers as decimal marks.")
    return np.column_stack(
        [_read_column(column, mark, notes) for column, mark in zip(columns, marks, strict=True)]
    )


def _marked_cells(column: Column) -> list[str]:
    return [cell for cell in column.cells if "." in cell or "," in cell]


def _evident_mark(column: Column) -> str | None:
    """The decimal mark shown by cells, such as 1,5 or 1,234.5, that can be read only one way."""
    marked = _marked_cells(column)
    for cells in (marked[:: len(marked) // 1_000 | 1], set(marked)):
        votes = Counter(map(decimal_marks, cells))
        if votes["."] or votes[","]:
            return "." if votes["."] >= votes[","] else ","
    return None


def _guess_mark(column: Column, shared: str | None, separator: str, notes: list[str]) -> str:
    """Settle cells such as 1,234 by the other columns or the separator, or else ask."""
    cell = next((cell for cell in _marked_cells(column) if decimal_marks(cell)), None)
    if cell is None:
        return "."
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    if "." in cell:
        mark = "." if separator == "," else shared or (None if separator == ";" else ".")
    else:
        mark = shared or {",": ".", ";": ","}.get(separator)
    where = column.quote(np.argmax(column.cells == cell))
    if mark is None:
        point, comma = (f"{_parse(cell, mark):g}" for mark in ".,")
        raise AmbiguousData(
            f"{where} could be {point} or {comma}. "
            f"Pass decimal='.' for {point}, or decimal=',' for {comma}.",
            option="decimal",
            question=f"In column {column.name!r}, which number is {cell}?",
            choices={point: ".", comma: ","},
        )
    if "," in cell or mark == ",":
        notes.append(f"Read {where} as {_parse(cell, mark):g}. To change that, pass decimal=.")
    return mark


def _read_column(column: Column, decimal: str, notes: list[str]) -> NDArray[np.float64]:
    values = _parse_all(column.cells, decimal)
    gaps = np.flatnonzero(~np.isfinite(values))
    strays = [row for row in gaps if not MISSING.fullmatch(column.cells[row])]
    if strays:
        notes.append(
            f"Column {column.name!r} has {counted(len(strays), 'cell')} with no readable number, "
            f"starting with {column.quote(strays[0])}. Each became a gap."
        )
    if any("%" in cell for cell in column.cells[:1_000]):
        notes.append(f"Column {column.name!r} is in percent: 5% is read as 5.")
    values[gaps] = np.nan
    return values


def _parse_all(cells: NDArray[np.object_], decimal: str) -> NDArray[np.float64]:
    if decimal == "." and "_" not in "".join(cells):
        with suppress(ValueError):  # plain numbers convert several times faster all at once
            return np.where(cells == "", "nan", cells).astype(np.float64)
    return np.array([_parse(cell, decimal) for cell in cells], dtype=np.float64)


def _parse(cell: str, decimal: str) -> float:
    if "_" not in cell and (decimal == "." or "." not in cell):  # Python would accept 1_2
        try:
            return float(cell.replace(decimal, "."))
        except ValueError:
            pass
    match = NUMBER.fullmatch(cell) if len(cell) <= 100 else None
    if match is None:
        return math.nan
    before, digits, exponent, after = match.groups("")
    if not DIGITS[decimal].fullmatch(digits.rstrip()) or ("(" in before) != (")" in after):
        return math.nan
    plain = "".join(digits.translate(GROUP_MARKS[decimal]).split())
    value = float(plain + exponent.replace("−", "-"))
    return value if set(before + after).isdisjoint("-−–(") else -value
