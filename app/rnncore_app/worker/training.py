"""A run trains a slice at a time. Each slice gets a copy of it, and returns it further on."""

import math
import time
from dataclasses import dataclass, field

import rnncore as rc
from rnncore.training._snapshots import SNAPSHOT_STEPS

WATCHING_SECONDS = 10  # that a whole run takes, if it is slowed for watching


@dataclass(frozen=True)
class Progress:
    """A run at one moment. The server never changes one: it gets the next from a worker."""

    run: rc.Run
    replay: rc.analysis.Replay | None = None  # kept, since each projection follows from the last
    frame: rc.analysis.Frame | None = None  # of the weights that the run holds
    baselines: dict[str, float] = field(default_factory=dict)  # on the validation data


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

    run.resume(last_step - first, on_step=is_over)
    return drawn(progress) if draw else Progress(run, progress.replay, None, progress.baselines)


def drawn(progress: Progress) -> Progress:
    """With its frame and its baselines."""
    replay = progress.replay or rc.analysis.Replay(progress.run)
    baselines = progress.baselines or replay.baselines
    return Progress(progress.run, replay, replay.frame(), baselines)


def rehearse() -> None:
    """Import and compile what the first page will need."""
    drawn(Progress(rc.train("flipflop", steps=1, seed=0)))


def watching_time(first: int, last: int, steps: int) -> float:
    """Seconds to spend from one step to another. The logarithm gives snapshots equal time."""
    share = (math.log1p(last / 12) - math.log1p(first / 12)) / math.log1p(steps / 12)
    return min(WATCHING_SECONDS * share, 0.4 * (last - first))
