"""Running a comparison."""

import datetime
import itertools
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ..._version import __version__
from ...backends import why_unavailable
from ...devices import gpu_info, why_no_gpu
from ...errors import BackendUnavailable
from ...formats._archive import File
from ...training import Run
from ...training._blas import one_blas_thread
from .measuring import CPU_VARIANTS, EMULATED_VARIANTS, GPU_VARIANTS, Measurement, Variant, measure
from .problem import Problem, Shape, problem_of_run, problem_of_shape
from .recording import Recording, read_recording
from .results import Comparison
from .timing import BATCH_SIZES, HIDDEN_SIZES, Timing, time_variant
from .verdicts import Judge

_REFERENCE = Variant("numpy", "float64")


def compare(
    subject: Run | Shape | File | bytes | None = None,
    *,
    emulate: bool = False,
    training: bool = True,
    speed: bool = False,
    on_progress: Callable[[str], object] | None = None,
) -> Comparison:
    """Run one network through every back end and precision here, against float64 NumPy.

    `subject` is a run, a `Shape`, or a recording's file. A recording brings its GPU's results,
    and the CPU side is computed again. `emulate` adds TF32 and float16 rounding imitated on the
    CPU, `training` adds loss curves, and `speed` adds timings. `on_progress` is told each task.
    """
    problem, recording = _problem_of(subject)
    bench = _Bench(problem, on_progress or (lambda _: None))
    variants = bench.available([*CPU_VARIANTS, *([] if recording else GPU_VARIANTS)])
    with one_blas_thread():
        reference = measure(problem, _REFERENCE, training)
        if not all(np.isfinite(array).all() for array in reference.arrays.values()):
            raise ValueError("This network overflows even float64, so there is no reference.")
        live = bench.measure([*variants, *EMULATED_VARIANTS * emulate], training)
        measured = {_REFERENCE: reference, **live, **(recording.measurements if recording else {})}
        judge = Judge(problem, reference)
        outcomes = [
            judge.outcome(
                variant,
                "recorded" if recording and variant in GPU_VARIANTS else variant.origin,
                measurement,
                measured.get(Variant(variant.backend, "float64")),
            )
            for variant, measurement in measured.items()
        ]
    timed = [v for v in variants if v in live and v.precision != "float64"]
    timings = bench.time(timed) if speed else []
    if recording is None:
        on_gpu = {variant: live[variant] for variant in GPU_VARIANTS if variant in live}
        recording = Recording(problem, on_gpu, timings, bench.failures, _this_machine())
    else:
        timings = recording.timings + timings
    failures = recording.failures | bench.failures
    return Comparison(outcomes[0], outcomes[1:], timings, bench.missing, failures, recording)


def _problem_of(subject: Run | Shape | File | bytes | None) -> tuple[Problem, Recording | None]:
    if isinstance(subject, Run):
        return problem_of_run(subject), None
    if subject is None or isinstance(subject, Shape):
        return problem_of_shape(subject or Shape()), None
    recording = read_recording(subject)
    return recording.problem, recording


class _Bench:
    """Runs variants one by one and carries on past an error, so that one try reports everything."""

    def __init__(self, problem: Problem, on_progress: Callable[[str], object]) -> None:
        self._problem = problem
        self._on_progress = on_progress
        self.missing: dict[str, str] = {}
        self.failures: dict[str, str] = {}

    def available(self, variants: list[Variant]) -> list[Variant]:
        usable = []
        for variant in variants:
            if variant in GPU_VARIANTS and (reason := why_no_gpu()):
                self.missing["cupy and cudnn"] = reason
            elif reason := why_unavailable(variant.backend):
                self.missing[variant.backend] = reason
            else:
                usable.append(variant)
        return usable

    def measure(self, variants: list[Variant], training: bool) -> dict[Variant, Measurement]:
        measured = {}
        for variant in variants:
            with self._attempt(variant.label()):
                measured[variant] = measure(self._problem, variant, training)
        return measured

    def time(self, variants: list[Variant]) -> list[Timing]:
        timings = []
        for units, batch, variant in itertools.product(HIDDEN_SIZES, BATCH_SIZES, variants):
            with self._attempt(f"timing {variant.label()}, {units} units, batch {batch}"):
                timings.append(time_variant(self._problem.shape.cell, variant, units, batch))
        return timings

    @contextmanager
    def _attempt(self, task: str) -> Iterator[None]:
        self._on_progress(task)
        try:
            yield
        except BackendUnavailable as error:  # such as TF32 on a card that lacks it
            self.missing[task] = str(error)
        except Exception as error:
            self.failures[task] = f"{type(error).__name__}: {error}"


def _this_machine() -> dict[str, str]:
    machine = {"date": datetime.date.today().isoformat()}
    if not why_no_gpu():
        machine |= gpu_info()
    if not why_unavailable("cudnn"):
        from ...backends import _cudnn

        machine["cudnn"] = _cudnn.version()
    machine["cpu"] = f"{platform.machine()}, {os.cpu_count()} cores, {platform.system()}"
    versions = {"python": platform.python_version(), "numpy": np.__version__}
    return machine | versions | {"rnncore": __version__}
