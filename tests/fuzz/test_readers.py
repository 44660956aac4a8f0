"""Damaged input gives the documented error, quickly and in little memory, or else it works."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory cap")
HERE = Path(__file__).parent
QUICK = {"saved_run": 40, "recording": 10, "classify": 15, "forecast": 15, "url_setting": 500}
LONGER = {"saved_run": 300, "recording": 60, "classify": 100, "forecast": 100, "workbook": 20}
QUICK |= {"own_inputs": 50, "pt_file": 300}
LONGER |= {"own_inputs": 400, "pt_file": 2000, "pt_bomb": 20}


@pytest.mark.parametrize(
    ("reader", "count"),
    [*QUICK.items(), *(pytest.param(*case, marks=pytest.mark.slow) for case in LONGER.items())],
)
def test_only_the_documented_error_comes_out(reader, count):
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")  # each takes memory
    child = subprocess.run(
        [sys.executable, HERE / "capped.py", reader, "0", str(count)],
        env=os.environ | threads | {"PYTHONPATH": str(HERE.parents[1])},
        capture_output=True,
        text=True,
    )
    assert child.returncode == 0, child.stdout + child.stderr
    assert re.match(r"[1-9]\d* read, [1-9]\d* refused", child.stdout)  # both ways were tried
