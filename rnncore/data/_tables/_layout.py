"""Where the table is among titles, headers, totals and notes."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from statistics import mode

import numpy as np
from numpy.typing import NDArray

from rnncore.data._tables._cells import Column, Kind, counted, kind_of, shorten
from rnncore.data._tables._grid import Grid
from rnncore.data._tables._header import column_names, find_names_row
from rnncore.data._tables._limits import check_size
from rnncore.data._tables._separators import WHITESPACE, has_value, split_line
from rnncore.errors import DataError

TOTAL = re.compile(
    r"((grand |sub)?totals?|totale|sum|summe|gesamt|average|avg|mean)\b", re.IGNORECASE
)


@dataclass
class Shape:
    """What a typical row of the table looks like."""

    width: int
    kinds: dict[int, Kind]  # the columns that hold numbers or dates

    def compare(self, row: list[str]) -> tuple[list[Kind], list[Kind]]:
        """The kinds of the columns in which the row fits, and of those in which it clashes."""
        found = [(self.kinds[at], kind_of(row[at])) for at in self.kinds if at < len(row)]
        fits = [kind for kind, actual in found if actual == kind]
        return fits, [kind for kind, actual in found if actual not in (kind, "missing")]

    def is_data(self, row: list[str]) -> bool:
        fits, clashes = self.compare(row)
        if "date" in self.kinds.values():
            return "date" in fits
        return bool(fits) and not clashes

    def can_open(self, row: list[str]) -> bool:
        """Whether a row below the header is data with gaps or a stray cell, rather than units."""
        if self.width == 1:
            return not row or self.can_close(row) or _has_digit(row[0])
        return bool(self.compare(row)[0]) or self.can_close(row)

    def can_close(self, row: list[str]) -> bool:
        """Whether a last row is data with gaps or a stray cell, rather than a total or a note."""
        fits, clashes = self.compare(row)
        if not fits:
            written = row == [""] if self.width == 1 and not any(row) else set(row) - {"", "-"}
            return bool(written) and all(kind_of(cell) == "missing" for cell in row)
        return not clashes or row[min(self.kinds)][:1].isdigit()


def _has_digit(cell: str) -> bool:
    return any(map(str.isdecimal, cell))


def find_columns(grid: Grid, notes: list[str]) -> list[Column]:
    shape = _typical_shape(grid)
    header, start = _find_start(grid, shape)
    stop = _find_stop(grid, shape, start)
    names = _names(grid, shape, header, start)
    width = max(shape.width, len(names))

    filled = np.flatnonzero(grid.widths)
    above = (row for row in filled[filled < start] if row != header)
    _note_skipped(grid, above, "above the table", notes)
    _note_skipped(grid, filled[filled >= stop], "below the table", notes)
    if grid.comments:
        notes.append(f"Found {counted(len(grid.comments), 'comment line')}, not read as data.")
    if not names:
        notes.append("Found no header, so the columns are numbered.")

    rows = _body(grid, np.arange(start, stop), header, width, notes)
    for count, unit in [(len(rows), "rows"), (width, "columns"), (len(rows) * width, "cells")]:
        check_size(count, unit)
    _check_widths(grid, rows, width, notes)
    lines = grid.lines[rows]
    return [
        Column(name, grid.column(index, rows), lines, named=bool(given))
        for index, (name, given) in enumerate(zip_longest(column_names(names, width), names))
    ]


def _typical_shape(grid: Grid) -> Shape:
    filled = np.flatnonzero(grid.widths)
    if len(filled):
        check_size(int(np.median(grid.widths[filled])), "columns")
    sample = [grid.row(index) for index in filled[:: len(filled) // 150 | 1]]
    rows = [row for row in reversed(sample) if has_value(row)]  # later rows win ties with titles
    if not rows:
        raise DataError("The file holds no numbers. It needs a column with one number in each row.")
    width = mode(map(len, rows))
    kinds: dict[int, Kind] = {}
    for index, cells in enumerate(zip(*(row for row in rows if len(row) == width), strict=True)):
        counts = Counter(map(kind_of, cells))
        kind: Kind = "date" if counts["date"] > counts["number"] else "number"
        if counts[kind] >= max(counts["text"], 1):
            kinds[index] = kind
    if not kinds:
        raise DataError("The file has no column of numbers: every column is mostly text.")
    if grid.separator == WHITESPACE and 2 * len(kinds) < width:
        alike = sum(len(row) == width for row in rows)
        if 2 * alike < len(sample):
            raise DataError("The file holds sentences, not columns of numbers. Use a CSV file.")
    return Shape(width, kinds)


def _find_start(grid: Grid, shape: Shape) -> tuple[int | None, int]:
    """The row of column names, if there is one, and the first row of data."""
    first = next((row for row in range(len(grid)) if shape.is_data(grid.row(row))), None)
    if first is None:
        raise DataError("The file has no row in which every number can be read.")
    first = _skip_details(grid, shape, first)
    if _is_default_header(grid.row(first), grid.row(min(first + 1, len(grid) - 1))):
        return first, first + 1
    top = max(first - 1_000, 0)
    header = find_names_row({row: grid.row(row) for row in range(top, first)}, shape.kinds)
    if header is None:
        full = (row for row in range(first) if grid.widths[row] == shape.width)
        return None, next((row for row in full if shape.can_close(grid.row(row))), first)
    below = range(header + 1, first)
    return header, next((row for row in below if shape.can_open(grid.row(row))), first)


def _skip_details(grid: Grid, shape: Shape, first: int) -> int:
    """Move past details such as "Latitude,52.5", which look like data until a header follows."""
    earlier = [grid.row(row) for row in range(max(first - 5, 0), first)]
    for row in range(first + 1, min(first + 50, len(grid) - 1)):
        cells = grid.row(row)
        if len(cells) < max(shape.width, 2) or cells in earlier or TOTAL.match(cells[0]):
            continue
        if any(kind_of(cells[index]) != "text" for index in shape.kinds) or has_value(cells):
            continue
        set_apart = not any(grid.row(row - 1)) or grid.widths[first] != shape.width or not earlier
        data = sum(shape.is_data(grid.row(above)) for above in range(first, row))
        if set_apart and len(grid) - row > data and shape.is_data(grid.row(row + 1)):
            return row + 1
    return first


def _is_default_header(row: list[str], following: list[str]) -> bool:
    """pandas writes unnamed columns as "0,1,2", or ",0,1,2" with its index."""
    numbers = [str(number) for number in range(len(row))]
    if len(row) < 2:
        return False
    return row == ["", *numbers[:-1]] or (row == numbers and all("." in c for c in following))


def _find_stop(grid: Grid, shape: Shape, start: int) -> int:
    dated = "date" in shape.kinds.values()
    for index in range(len(grid) - 1, start, -1):
        row = grid.row(index)
        if not dated and any(TOTAL.match(cell) for cell in row[:1]):
            continue
        if shape.is_data(row) or shape.can_close(row):
            return index + 1
    return start + 1


def _names(grid: Grid, shape: Shape, header: int | None, start: int) -> list[str]:
    if header is None:
        # numpy.savetxt and many instruments put the names in a comment.
        names = split_line(grid.comments.get(grid.lines[start] - 1, ""), grid.separator)
        fits = len(names) == shape.width and (shape.width > 1 or " " not in names[0])
        return names if fits else []
    names = grid.row(header)
    if len(names) <= max(shape.kinds):
        # R gives its row numbers no name, and one name may cover both a date and its clock time.
        numbered = list(grid.column(0, np.arange(start, len(grid))[:2])) in (["0", "1"], ["1", "2"])
        clocked = grid.separator == WHITESPACE and shape.kinds.get(0) == "date"
        if len(names) == shape.width - 1 and (numbered or clocked):
            return ["", *names]
        raise _too_many_cells(grid, start, len(names))
    if grid.separator == WHITESPACE and len(names) > max(shape.width, grid.widths[start:].max()):
        return []  # names with spaces in them cannot be matched to columns
    filled = [name for name in names if name]
    neighbours = [row for row in (header + 1, header - 1) if 0 <= row < start]
    if len(set(filled)) < len(filled):
        for row in neighbours:
            if grid.widths[row] == len(names) and any(grid.row(row)[1:]):
                return _join_header_rows(grid.row(min(row, header)), grid.row(max(row, header)))
    return names


def _join_header_rows(upper: list[str], lower: list[str]) -> list[str]:
    names, group = [], ""
    for above, below in zip(upper, lower, strict=True):
        group = above or group  # a merged cell is saved only in its first column
        names.append(f"{group} {below}".strip())
    return names


def _body(
    grid: Grid, rows: NDArray[np.int64], header: int | None, width: int, notes: list[str]
) -> NDArray[np.int64]:
    """The rows of data, less comments, blank lines and repeats of the header."""
    rows = rows[~np.isin(grid.lines[rows], list(grid.comments))]
    first_cells = grid.column(0, rows)
    skip = np.zeros(len(rows), dtype=bool)
    if width > 1:  # with one column, a blank line is how a gap is written
        skip = (grid.widths[rows] <= 1) & (first_cells == "")
        if skip.any():
            first = grid.lines[rows[skip][0]]
            notes.append(f"Skipped {counted(skip.sum(), 'blank line')}, starting at line {first}.")
    if header is not None:
        names = grid.row(header)
        repeats = [i for i in np.flatnonzero(first_cells == names[0]) if grid.row(rows[i]) == names]
        _note_skipped(grid, rows[repeats], "repeating the header", notes)
        skip[repeats] = True
    return rows[~skip]


def _check_widths(grid: Grid, rows: NDArray[np.int64], width: int, notes: list[str]) -> None:
    long = [row for row in rows[grid.widths[rows] > width] if any(grid.row(row)[width:])]
    for row in long:
        if has_value(grid.row(row)[width:]):
            raise _too_many_cells(grid, row, width)
    short = rows[(grid.widths[rows] < width) & (grid.widths[rows] > 0)]
    inner = rows[rows < len(grid) - 1]
    joined = inner[grid.lines[inner + 1] > grid.lines[inner] + 1]
    for found, sentence in [
        (np.array(long), "Ignored text beyond the last column in {}, starting at line {}."),
        (short, "Too few cells in {}, starting at line {}: the last columns there are gaps."),
        (joined, "Quotes join several lines into one row in {}, starting at line {}."),
    ]:
        if len(found):
            notes.append(sentence.format(counted(len(found), "row"), grid.lines[found[0]]))


def _too_many_cells(grid: Grid, row: int, width: int) -> DataError:
    return DataError(
        f"Line {grid.lines[row]} has {grid.widths[row]} cells, but the table has "
        f"{counted(width, 'column')}. Give every column a name, and put quotes around any cell "
        f"that holds the separator {grid.separator!r}."
    )


def _note_skipped(grid: Grid, rows: Iterable[int], where: str, notes: list[str]) -> None:
    filled = [row for row in rows if any(grid.row(row))]
    if filled:
        text = shorten(" ".join(grid.row(filled[0])).strip())
        notes.append(
            f"Skipped {counted(len(filled), 'line')} {where}, "
            f"starting with {text} on line {grid.lines[filled[0]]}."
        )
