"""A process that trains for the server.

Much of a small training step is Python, so threads would share one core with each other and with
the pages. A worker keeps nothing between stretches, and ends when the server's pipe closes.
"""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict, replace

import rnncore as rc

from .packing import pack, weigh
from .replay import SharedReplay
from .stretch import Stretch

_MOST_BYTES = 32 * 2**20  # a larger run spends its time in array code, where threads do as well
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def can_travel(run: rc.Run) -> bool:
    is_ours = run._design.own is None and type(run.task).__module__.startswith("rnncore.")
    if not is_ours or run.settings.backend in ("cupy", "cudnn"):
        return False
    return weigh(run.snapshots) + 9 * run.step + weigh(run.task) <= _MOST_BYTES


class Worker:
    """The process starts when it is first needed, and again after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def train(self, replay: SharedReplay, stretch: Stretch, watched: bool) -> None:
        """Advance the replay's run, which is left as it was if this raises."""
        if self._process is None or self._process.poll() is not None:
            self._process = _start()
        assert self._process.stdin
        assert self._process.stdout
        try:
            self._process.stdin.write(pack((*replay.progress(), stretch, watched)))
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self.close()
            raise RuntimeError("Its worker process ended. Resume goes on from here.") from error
        if isinstance(answer, str):
            raise RuntimeError(answer)
        replay.take_over(*answer)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(OSError), process:  # leaving closes its pipes and waits for it
                pass


def _start() -> "subprocess.Popen[bytes]":
    environment = os.environ | dict.fromkeys(_ONE_THREAD, "1")
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server
    if hasattr(os, "nice"):
        os.nice(10)  # pages come first
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a stray print must not land among the answers
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            answers.write(_answer(pickle.load(sys.stdin.buffer)))
            answers.flush()


def _answer(request: tuple) -> bytes:  # type: ignore[type-arg]
    state, followed, stretch, watched = request
    try:
        run = rc.Run(state.task, **asdict(state.settings))
        replay = SharedReplay(run)
        replay.take_over(state, followed)
        stretch.train(run)
        if watched:
            replay.frame()  # fits the new snapshots' projections, so that the server need not
        state, followed = replay.progress()
        return pack((replace(state, task=None), followed))  # type: ignore[arg-type]
    except Exception as error:
        return pack(f"{type(error).__name__}: {error}")
