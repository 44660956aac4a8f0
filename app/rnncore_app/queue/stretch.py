"""A short stretch of training, and how long a student should get to watch it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import rnncore as rc
from rnncore.training._snapshots import SNAPSHOT_STEPS

WATCHING_SECONDS = 10
_LONGEST_SECONDS = 0.8  # of computing, which is how long Pause or the next in line may wait


@dataclass(frozen=True)
class Stretch:
    last_step: int
    watching_seconds: float = math.inf  # it ends once it has made this much to watch

    def train(self, run: rc.Run, interrupted: Callable[[], bool] = bool) -> None:
        seconds = min(self.watching_seconds + 0.3, _LONGEST_SECONDS)
        deadline, watched = time.monotonic() + seconds, 0.0

        def is_over(run: rc.Run) -> bool:
            nonlocal watched
            watched += watching_time(run.step, run.settings.steps)
            # Stopping costs a snapshot, so a step that takes one anyway is the place for it.
            is_enough = watched >= self.watching_seconds and run.step in SNAPSHOT_STEPS
            return is_enough or time.monotonic() >= deadline or interrupted()

        run.resume(self.last_step - run.step, on_step=is_over)


def watching_time(step: int, steps: int, since: int | None = None) -> float:
    """Seconds to spend on a step, or on those `since` an earlier one.

    The logarithm gives each snapshot about the same time.
    """
    since = step - 1 if since is None else since
    share = (math.log1p(step / 12) - math.log1p(since / 12)) / math.log1p(steps / 12)
    return min(WATCHING_SECONDS * share, 0.4 * (step - since))
