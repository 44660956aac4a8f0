"""NVIDIA's compiler accepts every variant of the kernels, and each fits in a block."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import nvrtc
import pytest

from rnncore.backends._contract import GATES
from rnncore.backends._cupy import kernels

DTYPES = [np.dtype("float32"), np.dtype("float64")]
OLDEST, NEWER = "sm_75", ["sm_90", "sm_120"]  # Colab's T4; an H100 and an RTX 5090


def variants(cells):
    """Each source that some layer would compile, and the most threads that it is launched with."""
    threads = {}
    for cell, projected in cells:
        for dtype in DTYPES:
            for units in range(1, kernels.MOST_UNITS + 1):
                source, (width, lanes), _ = kernels.plan(cell, units, projected, dtype)
                assert width >= units and lanes >= 1
                threads[source] = max(threads.get(source, 0), width * lanes)
    return threads


def check(architecture, threads):
    if nvrtc.library() is None:
        pytest.skip("NVRTC is not installed: pip install nvidia-cuda-nvrtc")
    with ThreadPoolExecutor() as pool:
        logs = pool.map(lambda s: nvrtc.compile_for(architecture, s, kernels.OPTIONS), threads)
    for (source, count), log in zip(threads.items(), logs, strict=True):
        report = f"{re.findall('#define (.*)', source)}\n{log}"
        registers = [int(n) for n in re.findall(r"Used (\d+) registers", log)]
        assert len(registers) == source.count("__global__"), report
        assert max(registers) * count <= 65_536, report
        assert all(int(n) <= 48 * 1024 for n in re.findall(r"(\d+) bytes smem", log)), report
        assert "warning" not in log, report
        if "#define ON_CHIP 1" in source:  # the weights really are in registers
            assert set(re.findall(r"(\d+) bytes stack frame", log)) == {"0"}, report


def test_every_variant_on_the_oldest_card():
    dropout = {kernels.dropout_source(dtype): 1024 for dtype in DTYPES}
    check(OLDEST, variants([*((cell, False) for cell in GATES), ("lstm", True)]) | dropout)


@pytest.mark.parametrize("architecture", NEWER)
def test_the_largest_cell_on_newer_cards(architecture):
    check(architecture, variants([("lstm", True)]))
