"""Reads a table or a text from a file, as people really save it.

First to columns of cells: `_decoding` (bytes to text), `_separators` and `_grid` (text to rows),
`_layout`, `_shape`, `_top` and `_header` (rows to named columns), with `_sentences` and `_ragged`
for labelled sequences, and `_workbook`, `_json`, `_npy` and `ts_files` for other formats. Then
`_assembly` runs the rest: `_times`, `_dates`, `_clocks` and `_date_numbers` (the time of each row),
`_stacks` and `_order` (which rows, in what order), `_numbers` and `markers` (cells to values) and
`_review` (what the result looks like).
"""

from rnncore.data._tables._options import OPTION_HELP, READING_OPTIONS
from rnncore.data._tables._read import read_new_table, read_table, read_text
from rnncore.data._tables._review import likely_target, require_one_series
from rnncore.data._tables._table import Table

__all__ = [
    "OPTION_HELP",
    "READING_OPTIONS",
    "Table",
    "likely_target",
    "read_new_table",
    "read_table",
    "read_text",
    "require_one_series",
]
