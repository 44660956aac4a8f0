"""The CPU default: the same maths as `_numpy`, with the whole time loop compiled by Numba.

Read `_numpy/cells.py` first, and then `elman.py`, `gru.py` or `lstm.py`: the names and equations
are the same. `scan.py` lays out their arrays, and the rest are their parts.
"""

from .._contract import Request, Result
from .._stack import run_stack
from .scan import scan, scan_without_dx

__all__ = ["run", "scan", "scan_without_dx"]


def run(request: Request) -> Result:
    return run_stack(scan, request, scan_without_dx=scan_without_dx)
