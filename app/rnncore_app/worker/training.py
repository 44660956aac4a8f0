"""A run trains a slice at a time. Each slice gets a copy of it, and returns it further on."""

import math
import time
from dataclasses import dataclass, replace

import rnncore as rc
from rnncore.training._snapshots import SNAPSHOT_STEPS

WATCHING_SECONDS = 10  # that a whole run takes, if it is slowed for watching


@dataclass(frozen=True)
class Baseline:
    """How the task's trivial strategy does on the validation data."""

    loss: float
    scores: dict[str, float]


@dataclass(frozen=True)
class Progress:
    """A run at one moment. The server never changes one: it gets the next from a worker."""

    run: rc.Run
    replay: rc.analysis.Replay | None = None  # kept, since each projection follows from the last
    frame: rc.analysis.Frame | None = None  # of the weights that the run holds
    baseline: Baseline | None = None


def train(
    progress: Progress, last_step: int, seconds: float, watching: float, draw: bool
) -> Progress:
    """Stop at `last_step`, after `seconds`, or with enough steps for `watching` seconds."""
    run, deadline = progress.run, time.monotonic() + seconds
    first = run.step

    def is_over(run: rc.Run) -> bool:
        is_enough = watching_time(first, run.step, run.settings.steps) >= watching
        # Stopping costs a snapshot, so a step that takes one anyway is the place for it.
        return (is_enough and run.step in SNAPSHOT_STEPS) or time.monotonic() >= deadline

    if last_step > run.settings.steps:
        run._allow_restarts()  # at the rate that a cosine ends on, it would hardly learn
    run.resume(last_step - first, on_step=is_over)
    return drawn(progress) if draw else replace(progress, frame=None)


def drawn(progress: Progress) -> Progress:
    """With its frame and its baseline."""
    replay = progress.replay or rc.analysis.Replay(progress.run)
    baseline = progress.baseline or baseline_of(progress.run)
    return Progress(progress.run, replay, replay.frame(), baseline)


def baseline_of(run: rc.Run) -> Baseline:
    task, batch = run.task, run.task.validation
    predictions = task.baseline(batch)
    return Baseline(task.loss(predictions, batch), task.score(predictions, batch))


def rehearse() -> None:
    """Import and compile what the first page will need."""
    drawn(Progress(rc.train("flipflop", steps=1, seed=0)))


def watching_time(first: int, last: int, steps: int) -> float:
    """Seconds to spend from one step to another. The logarithm gives snapshots equal time."""
    share = (math.log1p(last / 12) - math.log1p(first / 12)) / math.log1p(steps / 12)
    return min(WATCHING_SECONDS * share, 0.4 * (last - first))
