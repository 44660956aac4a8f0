"""Kernels for the GPU, as CUDA C++. Start at `loops.py`, then `common.cuh` and `kernels.py`."""
