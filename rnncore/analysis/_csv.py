"""Tables for download, in which users' text cannot become a spreadsheet formula."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from ..devices import Array
from ..formats._atomic import replacing

Destination: TypeAlias = str | os.PathLike[str] | IO[str] | IO[bytes] | None

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # and their full-width forms
_SIGNED_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?")  # such as the labels -1 and +1


def write_csv(columns: Mapping[str, Sequence[Any] | Array], file: Destination = None) -> str:
    """The columns as CSV text, also written to `file` if one is given.

    None and NaN are empty cells. Text that a spreadsheet would run gets an apostrophe in front.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_cell, columns))
    writer.writerows(zip(*map(_cells, columns.values()), strict=True))
    text = buffer.getvalue()
    if isinstance(file, str | os.PathLike):
        with replacing(Path(file)) as draft:
            draft.write(_encoded(text))
    elif isinstance(file, io.TextIOBase):
        file.write(text)
    elif file is not None:
        file.write(_encoded(text))  # type: ignore[arg-type]
    return text


def _encoded(text: str) -> bytes:
    """Excel reads UTF-8 only after a byte order mark, which plain ASCII can do without."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "replace")


def _cells(column: Sequence[Any] | Array) -> list[Any]:
    if isinstance(column, np.ndarray) and column.dtype == np.float64:  # the quick, usual case
        return [value if value == value else "" for value in column.tolist()]
    return [_cell(value) for value in column]


def _cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    if not isinstance(value, str) or _SIGNED_NUMBER.fullmatch(value):
        return str(value)
    is_live = value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(_FORMULA_STARTS)
    return "'" + value if is_live else value
