"""Choosing a back end. One asked for by name runs or raises; only "auto" may settle for less."""

from functools import cache, partial

from .._checks import one_of
from ..errors import BackendUnavailable
from . import _numpy
from ._contract import Backend
from ._stack import run_stack

NAMES = ("auto", "numpy", "fused", "cupy", "cudnn")


def select(name: str) -> tuple[str, Backend]:
    """The back end to run, and its name."""
    if one_of("backend", name, NAMES) == "auto":
        name = "numpy" if _why_not_fused() else "fused"
    if name == "numpy":
        return name, partial(run_stack, _numpy.scan)
    if name == "fused":
        if reason := _why_not_fused():
            raise BackendUnavailable(
                f'The "fused" back end needs Numba and SciPy, but {reason}. '
                'Run `pip install numba scipy`, or use backend="numpy".'
            )
        from . import _fused

        return name, partial(run_stack, _fused.scan)
    raise BackendUnavailable(
        f'The "{name}" GPU back end is not part of this version. Use "fused" or "numpy".'
    )


@cache
def _why_not_fused() -> str | None:
    try:
        import numba  # noqa: F401
        import scipy.linalg.cython_blas  # noqa: F401
    except ImportError as error:
        return f"importing them failed ({error})"
    return None
