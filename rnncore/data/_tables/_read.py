"""The public entry point."""

import os
from pathlib import PureWindowsPath
from typing import IO

from rnncore.data._tables._table import Table
from rnncore.errors import DataError

Source = str | os.PathLike[str] | bytes | IO[bytes] | IO[str]


def read_table(
    source: Source,
    *,
    name: str | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
) -> Table:
    """Read a time series from a CSV file. Whatever is guessed or skipped is in `table.notes`.

    Args:
        source: A path, the file's bytes, or an open file. A `str` is always a path.
        name: The file's name, where `source` does not tell it.
        dayfirst: Whether 01/02/2024 is 1 February (True) or 2 January (False).
        decimal: The decimal mark, "." or ",".
        encoding: The text encoding, such as "cp1252".
        separator: The character between cells; " " means any run of spaces and tabs.

    Raises:
        AmbiguousData: The file can be read in two ways. The error names the option to pass.
        DataError: The file cannot be read as a table of numbers.
    """
    # Imported here so that pandas loads only when a file is read.
    from rnncore.data._tables._assembly import assemble
    from rnncore.data._tables._decoding import read_text

    if dayfirst not in (None, True, False):
        raise DataError(f"dayfirst must be True or False, but got {dayfirst!r}.")
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', but got {decimal!r}.")
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise DataError(f"separator must be one character, such as ';', but got {separator!r}.")
    given = {"dayfirst": dayfirst, "decimal": decimal, "encoding": encoding, "separator": separator}
    options = {option: value for option, value in given.items() if value is not None}

    notes: list[str] = []
    text = read_text(source, encoding, notes)
    columns, values, times = assemble(text, separator, decimal, dayfirst, notes)
    return Table(columns, values, times, notes, _base_name(name or source), options)


def _base_name(source: Source) -> str:
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", "")
    # Windows paths split at both kinds of slash, and an upload may come from either system.
    return PureWindowsPath(path).name if isinstance(path, str | os.PathLike) else ""
