"""From text to rows of cells that remember their line numbers."""

import csv
import re
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from rnncore.data._tables._limits import check_size
from rnncore.data._tables._separators import find_separator, split_lines
from rnncore.errors import DataError

# "#N/A", "#DIV/0!" and "#1" start cells, not comments.
COMMENT = re.compile(r"(#(?!\d|N/A|NV\b|[A-Z/0]+[!?]|#{3,}([,;\t]|$))#*|//|%\s|```)\s*")
LINES_AROUND_TABLE = 1_000  # room for titles and notes in the quick count of rows


@dataclass
class Grid:
    """Rows of any length, stored end to end: a million small lists would be slow to make."""

    cells: NDArray[np.object_]
    starts: NDArray[np.int64]
    widths: NDArray[np.int64]
    lines: NDArray[np.int64]  # the line on which each row starts, from 1
    comments: dict[int, str]  # by line; their rows are empty
    separator: str

    def __len__(self) -> int:
        return len(self.starts)

    def row(self, index: int | np.integer) -> list[str]:
        return list(self.cells[self.starts[index] : self.starts[index] + self.widths[index]])

    def column(self, index: int, rows: NDArray[np.int64]) -> NDArray[np.object_]:
        cells = self.cells.take(self.starts[rows] + index, mode="clip")
        cells[self.widths[rows] <= index] = ""
        return cells


def split_text(text: str, separator: str | None, decimal: str | None) -> Grid:
    check_size(text.count("\n") - LINES_AROUND_TABLE, "rows")
    lines = text.rstrip("\n ").split("\n")
    if hint := re.fullmatch(r'"?sep=(.)"?', lines[0], re.IGNORECASE):  # written for Excel
        separator, lines[0] = separator or hint[1], ""
    comments = {}
    for index, line in enumerate(lines):
        if marker := COMMENT.match(line):
            comments[index + 1], lines[index] = line[marker.end() :], ""
    separator = separator or find_separator(lines, decimal)
    if separator != " ":
        check_size(text.count(separator), "cells")

    cells: list[str] = []
    widths, ends = [], [0]
    reader = split_lines(chain(lines, [""]), separator)
    try:
        for row in reader:
            cells += map(str.strip, row)
            widths.append(len(row))
            ends.append(reader.line_num)
    except csv.Error as error:
        raise DataError(
            f"Line {ends[-1] + 1} has a very long cell, or a quote that is never closed."
        ) from error
    if widths[-1]:  # the empty line added above was swallowed
        raise DataError(f"Line {ends[-2] + 1} opens a quote that is never closed.")
    check_size(len(cells), "cells")
    sizes = np.array(widths[:-1], dtype=np.int64)
    first_lines = np.array(ends[:-2], dtype=np.int64) + 1
    starts = np.cumsum(sizes) - sizes
    return Grid(np.array(cells, dtype=object), starts, sizes, first_lines, comments, separator)
