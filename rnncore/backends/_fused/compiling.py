"""How kernels are compiled, and kept on disk for the next run."""

import hashlib
import logging
import pickle
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event

from ...devices import Array

F = TypeVar("F", bound=Callable[..., Any])

# No fast-math, which may swallow NaN. Kernels allocate nothing, so they can do without Numba's
# runtime, which would count references to every view that they take.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_PART: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
INLINED: Any = _PART | {"forceinline": True}

# `_QuickCache` rests on a private method, so later versions read their cache the usual way.
_NEWEST_NUMBA_TRIED = (0, 68)

# Changes with every file here.
_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
_EDITION = hashlib.sha256(b"".join(_SOURCES)).hexdigest()[:8]


def part(function: F) -> F:
    """A function for kernels to call."""
    return cast(F, numba.njit(function, **_PART))


def inlined(function: F) -> F:
    """A part that is copied into each caller."""
    return cast(F, numba.njit(function, **INLINED))


class Kernel:
    """A function for Python to call, compiled on first use for the dtype of its first argument.

    It runs without the GIL, and checks no shapes.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._compiled: dict[np.dtype[Any], Callable[..., None]] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> None:
        dtype = arguments[0].dtype
        if dtype not in self._compiled:
            with self._lock:
                if dtype not in self._compiled:
                    self._compiled[dtype] = self._compile(arguments)
        self._compiled[dtype](*arguments)

    def _compile(self, arguments: tuple[Any, ...]) -> Callable[..., None]:
        # Numba names cache files after the function, and only notices edits to its own file.
        function = FunctionType(self._function.__code__, self._function.__globals__)
        function.__qualname__ += f"_{arguments[0].dtype}_{_EDITION}"
        signature = tuple(map(_type_of, arguments))
        try:
            return _compiled(function, signature, on_disk=True)
        except (RuntimeError, OSError):  # no folder that can be written to, or a full disk
            return _compiled(function, signature, on_disk=False)


def _compiled(function: Callable[..., None], signature: Any, on_disk: bool) -> Callable[..., None]:
    dispatcher: Any = numba.njit(function, nogil=True, cache=on_disk, **_OPTIONS)
    if on_disk and numba.version_info.short <= _NEWEST_NUMBA_TRIED:
        dispatcher._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
    with event.install_listener("numba:compile", _Announcer(dispatcher)):
        try:
            dispatcher.compile(signature)
        except (EOFError, pickle.UnpicklingError):  # a cache file that was cut short
            dispatcher.recompile()  # which empties the cache
            dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


class _QuickCache(caching.FunctionCache):
    """Reads a kernel without first loading the compiler and SciPy, which takes most of a second.

    That is safe for these kernels because they call nothing in Numba's runtime.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]


class _Announcer(event.Listener):
    """Hears when a kernel is really compiled, and not just read from the cache."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"] is self._dispatcher:
            _explain_the_wait()

    def on_end(self, event: Any) -> None:
        pass


@cache  # so that it is said once
def _explain_the_wait() -> None:
    logging.getLogger("rnncore").warning(
        "Compiling the fast kernels. This takes a few seconds, the first time a cell is used."
    )


def _type_of(argument: Array | bool) -> Any:
    """The most general type, so that one compilation serves every layout.

    Numba calls it read-only. Kernels write with `vectors.store`, which does not ask.
    """
    if not isinstance(argument, np.ndarray):
        return numba.typeof(argument)
    return numba.types.Array(numba.from_dtype(argument.dtype), argument.ndim, "A", readonly=True)
