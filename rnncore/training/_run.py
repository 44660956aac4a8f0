"""A run: a task, settings, a model, and the loop that trains it."""

import math
import reprlib
import secrets
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import nn, optim
from .._checks import whole_number
from ..autograd import Tensor
from ..backends._select import why_unavailable
from ..data import TASKS, Batch, Forecast, Task, get_task
from ..data._catalog import task_as_python
from ..devices import Array
from ..errors import SettingsError
from ..formats._archive import File, reading
from ._blas import one_blas_thread
from ._model import Model, build_model, predict
from ._run_file import RunState, read_run, write_run
from ._settings import MAX_STEPS, Settings, settings_for
from ._snapshots import SNAPSHOT_STEPS, Snapshot

# A loss this many times that of always answering 0 counts as divergence, as NaN does.
_EXPLODED = 1e4

# Reading a loss makes Python wait for the GPU, so losses are collected and read together.
_STEPS_BETWEEN_GPU_READS = 64


class Run:
    """An untrained run, which `resume` trains. `rc.train` does both at once.

    `task` is a built-in task's name or a task object. Keyword arguments are those of `Settings`.
    Without a seed one is drawn, and kept in `settings.seed`.
    """

    def __init__(self, task: str | Task, **settings: Any) -> None:
        if settings.get("seed") is None:
            settings["seed"] = secrets.randbelow(2**32)
        self.task = _as_task(task)
        self.settings: Settings = settings_for(self.task, settings)
        self._rng = np.random.default_rng(self.settings.seed)  # weights, batches and dropout
        self.model = build_model(self.task, self.settings, self.settings.backend, self._rng)
        optimizer = optim.Adam if self.settings.optimizer == "adam" else optim.SGD
        self._parameters = list(self.model.parameters())
        self._optimizer = optimizer(self._parameters, self.settings.lr)
        self._step = 0
        self._losses: list[float] = []
        self._unread: list[tuple[Tensor, Batch]] = []
        self._kept_step: int | None = None
        self._diverged = False
        self._ready_backend = "numpy"  # the fastest on the CPU that would not have to compile
        untrained = self._snapshot(self._copy_with(self.model.state_dict()))
        self._snapshots: tuple[Snapshot, ...] = (untrained,)

    @property
    def step(self) -> int:
        """How many updates have been made."""
        return self._step

    @property
    def kept_step(self) -> int:
        """The step whose weights `model` holds: earlier after divergence or with `keep_best`."""
        return self.step if self._kept_step is None else self._kept_step

    @property
    def status(self) -> str:
        """One of "untrained", "paused", "finished" and "diverged"."""
        if self._diverged:
            return "diverged"
        if self.step >= self.settings.steps:
            return "finished"
        return "paused" if self.step else "untrained"

    @property
    def message(self) -> str:
        """The status as a sentence, with what to try if training diverged."""
        if self._diverged:
            return (
                f"Training diverged at step {self.step:,}: the loss blew up. The last good "
                f"weights, from step {self.kept_step:,}, were kept. Try {self._remedies()}."
            )
        if self.kept_step != self.step:
            return (
                f"Finished {self.step:,} steps, and kept the weights from step "
                f"{self.kept_step:,}, which did best on the validation data."
            )
        return {
            "untrained": "Not trained yet: the weights are random.",
            "paused": f"Paused at step {self.step:,} of {self.settings.steps:,}.",
            "finished": f"Finished {self.step:,} steps.",
        }[self.status]

    @property
    def history(self) -> Array:
        """Each step's training loss, measured on its batch just before the update."""
        return np.array(self._losses[:])

    @property
    def snapshots(self) -> tuple[Snapshot, ...]:
        """The model at log-spaced steps from 0, and where training last stopped."""
        return self._snapshots

    @property
    def metrics(self) -> dict[str, float]:
        """The model's scores on the test data."""
        model = self._copy_with(self.model.state_dict())
        return self.task.score(predict(model, self.task.test.x), self.task.test)

    @property
    def baselines(self) -> dict[str, float]:
        """The same scores for the trivial strategy that `task.baseline_name` describes."""
        return self.task.score(self.task.baseline(self.task.test), self.task.test)

    def resume(
        self, steps: int | None = None, on_step: Callable[["Run"], object] | None = None
    ) -> Self:
        """Train for `steps` more steps, by default to the planned end. Pauses change nothing.

        Steps past the planned end use the schedule's last learning rate. `on_step(run)` is called
        after every step, and pauses training by returning True.
        """
        if self._diverged:
            raise SettingsError(f"This run cannot go on; start a new one. {self.message}")
        if steps is None:
            steps = max(self.settings.steps - self.step, 0)
        stop = self.step + whole_number("steps", steps, 0, MAX_STEPS - self.step)
        if stop == self.step:
            return self
        if self._kept_step is not None:
            self.model.load_state_dict(self._snapshots[-1].weights)
            self._kept_step = None
        try:
            self._train_until(stop, on_step)
        finally:
            self._settle()
        return self

    def predict(self, inputs: ArrayLike) -> Array:
        """The model's outputs for inputs [T, B, input_size] or [T, input_size]."""
        return predict(self.model, inputs)

    def forecast(self) -> Array:
        """The `horizon` values after the table's end, in its units."""
        if not isinstance(self.task, Forecast):
            raise TypeError(f"Only a run on a series can forecast, not one on {self.task.name!r}.")
        latest, model = self.task.latest, self._copy_with(self.model.state_dict())
        return self.task.to_units(predict(model, latest.x), latest)[-1, 0]

    def model_at(self, step: int) -> Model:
        """A copy of the model at one of the `snapshots`, on the "numpy" back end."""
        nearest = min(self._snapshots, key=lambda snapshot: abs(snapshot.step - step))
        if nearest.step != step:
            raise ValueError(f"There is no snapshot at step {step}. The nearest is {nearest.step}.")
        return self._copy_with(nearest.weights)

    def save(self, file: File) -> None:
        """Write everything needed to reopen and resume the run, the task's data included."""
        self._read_losses()
        state = RunState(
            self.task,
            self.settings,
            self.model.state_dict(),
            self._optimizer.state_dict(),
            dict(self._rng.bit_generator.state),
            self._losses,
            self._snapshots,
            self._kept_step,
            self._diverged,
        )
        write_run(file, state)

    def to_python(self) -> str:
        """A program that repeats this run."""
        usual = asdict(settings_for(self.task, {}))
        arguments = "".join(
            f", {name}={value!r}"
            for name, value in asdict(self.settings).items()
            if value != usual[name] or name in ("cell", "hidden_size", "lr", "seed")
        )
        if self.step in (0, self.settings.steps):
            training = f"run = rc.train(task{arguments})"
        else:
            training = f"run = rc.Run(task{arguments}).resume({self.step})"
        lines = ["import rnncore as rc", "", task_as_python(self.task), training]
        lines += ["print(run.metrics, run.baselines)"]
        lines += ["print(run.forecast())"] * isinstance(self.task, Forecast)
        return "\n".join(lines) + "\n"

    def __repr__(self) -> str:
        return f"<Run of {self.model.rnn!r} on {self.task!r}. {self.message}>"

    def _train_until(self, stop: int, on_step: Callable[["Run"], object] | None) -> None:
        _ = self.model.rnn.backend_used  # loads its BLAS, so that the limit reaches it
        with one_blas_thread() if self.settings.hidden_size <= 128 else nullcontext():
            while self.step < stop and not self._diverged:
                self._train_step()
                if self._is_scheduled(self.step):
                    self._add_snapshot()
                if on_step and not self._diverged and _is_true(on_step(self)):
                    return

    def _train_step(self) -> None:
        settings, batch = self.settings, self.task.sample(self.settings.batch_size, self._rng)
        if settings.schedule == "cosine":
            rate = optim.cosine_decay(self.step, settings.steps, settings.lr, settings.lr / 100)
            self._optimizer.lr = rate
        if not self.model.training:
            self.model.train()
        with np.errstate(over="ignore", invalid="ignore"):  # divergence gets its own report
            self._optimizer.zero_grad()
            loss = nn.mse_loss(self.model(batch.x), batch.y, batch.mask)
            loss.backward()
            if settings.clip:
                optim.clip_grad_norm_(self._parameters, settings.clip)
            self._optimizer.step()
        self._unread.append((loss, batch))
        self._step += 1
        if self.model.rnn.backend_used == "fused":
            self._ready_backend = "fused"
        if loss.device == "cpu" or len(self._unread) == _STEPS_BETWEEN_GPU_READS:
            self._read_losses()

    def _read_losses(self) -> None:
        """Move losses into the history, and stop at one that has blown up."""
        unread, self._unread = self._unread, []
        for loss, batch in unread:
            self._losses.append(value := loss.item())
            if value <= _EXPLODED or value <= _EXPLODED * self.task.loss(0 * batch.y, batch):
                continue
            self._diverged, self._step = True, len(self._losses)
            return

    def _is_scheduled(self, step: int) -> bool:
        return step in SNAPSHOT_STEPS or step == self.settings.steps

    def _snapshot(self, model: Model) -> Snapshot:
        batch = self.task.validation
        predictions = predict(model, batch.x)
        with np.errstate(over="ignore", invalid="ignore"):
            loss, scores = self.task.loss(predictions, batch), self.task.score(predictions, batch)
        return Snapshot(self.step, loss, scores, model.state_dict())

    def _add_snapshot(self) -> None:
        self._read_losses()
        if self._diverged or self._snapshots[-1].step == self.step:
            return
        snapshot = self._snapshot(self.model)
        if math.isfinite(snapshot.loss):
            self._snapshots = (*self._scheduled_snapshots(), snapshot)
        else:
            self._diverged = True

    def _scheduled_snapshots(self) -> list[Snapshot]:
        """Without the one taken at a pause, which must not affect the result."""
        return [snapshot for snapshot in self._snapshots if self._is_scheduled(snapshot.step)]

    def _settle(self) -> None:
        """Leave the model with the weights that should be used now that training has stopped."""
        self.model.eval()
        self._add_snapshot()
        if self._diverged:
            untrained = self._snapshots[0].loss
            self._keep([s for s in self._scheduled_snapshots() if s.loss <= untrained][-1])
        elif self.settings.keep_best and self.status == "finished":
            self._keep(min(self._snapshots, key=lambda snapshot: snapshot.loss))

    def _keep(self, snapshot: Snapshot) -> None:
        self.model.load_state_dict(snapshot.weights)
        self._kept_step = snapshot.step

    def _remedies(self) -> str:
        remedies = [f"a lower learning rate than {self.settings.lr:g}"]
        remedies += ["gradient clipping"] * (not self.settings.clip)
        remedies += ["a GRU or LSTM, whose output is bounded"] * (self.settings.cell == "relu")
        return ", or ".join(remedies)

    def _copy_with(self, weights: dict[str, Array], backend: str = "numpy") -> Model:
        """By default on "numpy", so that looking at a run needs no compiling and no GPU."""
        model = build_model(self.task, self.settings, backend, seed=0)
        model.load_state_dict(weights)
        return model

    def _restore(self, state: RunState) -> None:
        self.model.load_state_dict(state.weights)
        self._optimizer.load_state_dict(state.optimizer)
        self._rng.bit_generator.state = state.random_state
        self._step, self._losses, self._snapshots = len(state.losses), state.losses, state.snapshots
        self._kept_step, self._diverged = state.kept_step, state.diverged


def train(
    task: str | Task, *, on_step: Callable[[Run], object] | None = None, **settings: Any
) -> Run:
    """Train a network on a task, as in `train("flipflop", cell="gru", hidden_size=16, seed=0)`.

    Keyword arguments are those of `Settings`. If training diverges this warns, and the run holds
    the last good weights.
    """
    run = Run(task, **settings).resume(on_step=on_step)
    if run.status == "diverged":
        warnings.warn(run.message, stacklevel=2)
    return run


def load(file: File | bytes, *, backend: str | None = None) -> Run:
    """Reopen a saved run. `backend` replaces the one that it was trained with.

    If this machine lacks the saved back end, the run opens on "auto" with a warning.
    """
    state = read_run(file)
    settings = asdict(state.settings)
    settings["backend"] = backend or _usable(state.settings.backend)
    run = Run(state.task, **settings)
    with reading("run"):
        run._restore(state)
    return run


def _is_true(answer: object) -> bool:
    """Not just truthy: a callback that writes a log returns a count, and means no pause."""
    return isinstance(answer, bool | np.bool_) and bool(answer)


def _usable(backend: str) -> str:
    if reason := why_unavailable(backend):
        warnings.warn(f'This run will use backend="auto". {reason}', stacklevel=3)
        return "auto"
    return backend


def _as_task(task: str | Task) -> Task:
    if isinstance(task, Task):
        return task
    if isinstance(task, str) and task in TASKS:
        return get_task(task)
    raise SettingsError(
        f"task must be one of {', '.join(TASKS)}, or a task such as "
        f"rc.data.Forecast(rc.data.read_table(path)), got {reprlib.repr(task)}"
    )
