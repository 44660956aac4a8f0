"""Held-out sequences run through the network as it was at each snapshot."""

from dataclasses import dataclass

import numpy as np

from .._checks import whole_number
from ..autograd import no_grad
from ..devices import Array
from ..training import Run, Snapshot
from ._projection import Projection, fit_projection

_STATES_IN_A_FRAME = 2400  # enough to show a shape, and few enough to draw


@dataclass(frozen=True)
class Frame:
    """One moment of training. Signals are [T, B] by channel name, in the data's units."""

    step: int
    scores: dict[str, float]  # on all of the validation data
    inputs: dict[str, Array]
    targets: dict[str, Array]  # NaN where a step is not scored
    predictions: dict[str, Array]
    states: Array  # [T, B, units] the top layer's h, which is what the readout sees
    projections: dict[int, Projection]  # onto 2 and 3 dimensions


class Replay:
    """A run's frames, with projections that follow on from each other. It tracks a live run."""

    def __init__(self, run: Run, sequences: int | None = None) -> None:
        if sequences is None:
            sequences = min(max(_STATES_IN_A_FRAME // run.task.length, 2), 32)
        self._run = run
        self._batch = run.task.validation.first(whole_number("sequences", sequences))
        self._followed: list[tuple[Snapshot, dict[int, Projection]]] = []

    @property
    def steps(self) -> list[int]:
        """The training steps that have a frame."""
        return [snapshot.step for snapshot in self._run.snapshots]

    @property
    def sequences(self) -> int:
        """How many validation sequences a frame holds."""
        return self._batch.x.shape[1]

    @property
    def baselines(self) -> dict[str, float]:
        """The baseline's scores on the validation data, to stand beside a frame's."""
        task = self._run.task
        return task.score(task.baseline(task.validation), task.validation)

    def frame(self, step: int | None = None) -> Frame:
        """The last frame at or before `step`. By default, that of the weights the run holds."""
        step = self._run.kept_step if step is None else whole_number("step", step, 0)
        snapshots = [snapshot for snapshot in self._run.snapshots if snapshot.step <= step]
        states, outputs = self._forward(snapshots[-1])
        for k, snapshot in enumerate(snapshots):
            if k < len(self._followed) and self._followed[k][0] is snapshot:
                continue
            seen = states if snapshot is snapshots[-1] else self._forward(snapshot)[0]
            previous = self._followed[k - 1][1] if k else {}
            projections = {
                dims: fit_projection(seen, dims, previous.get(dims), self._batch.y)
                for dims in (2, 3)
            }
            self._followed[k:] = [(snapshot, projections)]
        snapshot, projections = self._followed[len(snapshots) - 1]
        signals = self._run.task.signals(outputs, self._batch)
        return Frame(
            snapshot.step,
            snapshot.scores,
            signals.inputs,
            signals.targets,
            signals.predictions,
            states,
            projections,
        )

    def _forward(self, snapshot: Snapshot) -> tuple[Array, Array]:
        model = self._run._copy_with(snapshot.weights, self._run._ready_backend)
        with no_grad(), np.errstate(over="ignore", invalid="ignore"):
            states, _ = model.rnn(self._batch.x)
            return np.nan_to_num(states.numpy()), model.head(states).numpy()
