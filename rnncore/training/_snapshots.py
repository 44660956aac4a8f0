"""The weights at chosen steps, kept so that training can be replayed."""

from dataclasses import dataclass, field

from ..devices import Array
from ._settings import MAX_STEPS


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The model after `step` updates, with its loss and scores on the validation data."""

    step: int
    loss: float
    scores: dict[str, float]
    weights: dict[str, Array] = field(repr=False)


def _log_spaced_steps() -> frozenset[int]:
    """Every step at first and then every 8%, because a network changes fastest at the start."""
    steps = [0]
    while steps[-1] < MAX_STEPS:
        steps.append(steps[-1] + max(1, steps[-1] * 8 // 100))
    return frozenset(steps)


SNAPSHOT_STEPS = _log_spaced_steps()
