"""Reads a time series from a CSV file, as people really save it.

The steps, one module each: `_decoding` (bytes to text), `_separators` and `_grid` (text to rows),
`_layout` and `_header` (rows to named columns), `_times` and `_dates` (the time of each row),
`_numbers` (cells to values) and `_review` (what looks wrong in the result). `_assembly` runs them,
and `_cells` tells what a single cell holds.
"""

from rnncore.data._tables._read import read_table
from rnncore.data._tables._table import Table

__all__ = ["Table", "read_table"]
