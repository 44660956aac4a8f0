"""Splitting users' own sequences, and the baselines for them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._checks import flag
from ...devices import Array
from ...errors import DataError
from .._dataset import Dataset
from .._task import Batch, Objective, Task
from ._arrays import Arrays
from ._overlap import neighbours_overlapped

_FEWEST_SEQUENCES = 7
_MOST_TESTED = 4096
_MOST_VALUES = 2**25  # in the inputs and targets of a held-out batch, once they are one-hot


class Sequences(Task):
    """Learn from a `Dataset` of N sequences of T steps. `rc.train((x, y))` makes one.

    inputs    [N, T, features] or [N, T]; whole numbers [N, T] are symbols
    targets   for every step [N, T, outputs] or [N, T]; for each sequence [N, outputs] or [N];
              none, to predict each step's next input

    Whole numbers as targets are classes, booleans are yes-or-no answers and the rest are
    quantities, unless `objective` says otherwise. A target that is NaN is not scored. Targets
    [N, T] are for every step, unless `every_step=False`. Nothing is rescaled.

    The split is 70 : 15 : 15, after a fixed shuffle. Overlapping windows of one series are instead
    split in order, with a gap between the parts. `shuffle` overrides that choice.
    """

    name = "sequences"
    title = "Your own sequences"
    description = "Learn the targets of the sequences that you gave."
    defaults: Mapping[str, Any] = {"steps": 1000, "lr": 0.01, "keep_best": True}

    def __init__(
        self,
        dataset: Dataset,
        objective: Objective | None = None,
        shuffle: bool | None = None,
        every_step: bool | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise TypeError(f"expected a Dataset, got {type(dataset).__name__}")
        self.dataset = dataset
        x, count = dataset.inputs, len(dataset)
        if x.ndim not in (2, 3):
            raise DataError(f"expected inputs of shape (sequences, steps, features), got {x.shape}")
        if count < _FEWEST_SEQUENCES:
            raise DataError(
                f"Training, validation and test need {_FEWEST_SEQUENCES} or more sequences, and "
                f"inputs of shape {x.shape} hold {count}. The first axis must count sequences. "
                "For one long series, use rc.data.Forecast."
            )
        self._arrays = arrays = Arrays(dataset, objective, every_step)
        self.symbolic, self.predicts_next = arrays.symbolic, arrays.predicts_next
        self.objective, self.every_step = arrays.objective, arrays.every_step
        self.input_names, self.output_names = arrays.input_names, arrays.output_names
        self.length, self.baseline_name = arrays.length, self._baseline_name()
        self._overlap = neighbours_overlapped(x)
        self.shuffle = not self._overlap if shuffle is None else flag("shuffle", shuffle)
        self._train, self._validation, self._test = self._split()
        self.notes = self._notes()
        self._require_targets()

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        return self._arrays.batch(rng.choice(self._train, size))

    @cached_property
    def validation(self) -> Batch:
        return self._arrays.batch(self._validation[: self._fitting(512)])

    @cached_property
    def test(self) -> Batch:
        return self._arrays.batch(self._test[: self._fitting(_MOST_TESTED)])

    def baseline(self, batch: Batch) -> Array:
        if self.predicts_next and self.objective == "mse":
            return batch.x
        return np.broadcast_to(self._usual_answer, batch.y.shape)

    def rivals(self, batch: Batch) -> dict[str, Array]:
        """For quantities, also the best that a straight line can do without memory."""
        if self.objective != "mse":
            return super().rivals(batch)
        known = self._known()
        assert known.mask is not None
        x, outputs = _with_ones(known.x), np.moveaxis(np.stack([known.y, known.mask]), -1, 0)
        fits = [np.linalg.lstsq(x[kept > 0], y[kept > 0])[0] for y, kept in outputs]
        linear = _with_ones(batch.x) @ np.transpose(fits)
        return super().rivals(batch) | {"linear fit to the latest input": linear}

    def _case_errors(self, predictions: Array, batch: Batch) -> tuple[Array, int]:
        return super()._case_errors(predictions, batch)[0], self._overlap + 1

    def _split(self) -> list[Array]:
        count = len(self.dataset)
        order = np.random.default_rng(0).permutation(count) if self.shuffle else np.arange(count)
        train, *held_out = np.split(order, [int(0.7 * count), int(0.85 * count)])
        gap = 0 if self.shuffle else self._overlap
        return [train, *(part[min(gap, len(part) - 1) :] for part in held_out)]

    def _notes(self) -> list[str]:
        windows = "The sequences are overlapping windows of one series"
        notes = {
            f"{windows}, so they were split in order.": self._overlap and not self.shuffle,
            f"{windows}, so after a shuffle the test repeats training data.": (
                self._overlap and self.shuffle
            ),
            f"To bound memory, {self._fitting(_MOST_TESTED):,} test sequences are scored.": (
                self._fitting(len(self._test)) < min(len(self._test), _MOST_TESTED)
            ),
        }
        return [note for note, applies in notes.items() if applies]

    @cached_property
    def _usual_answer(self) -> Array:
        """The best constant prediction for the training sequences."""
        batch = self._known()
        assert batch.mask is not None
        mean = (batch.y * batch.mask).sum(axis=(0, 1)) / np.maximum(batch.mask.sum(axis=(0, 1)), 1)
        if self.objective == "mse":
            return mean
        p = np.clip(mean, 1e-4, 1 - 1e-4)
        return np.log(p if self.objective == "cross_entropy" else p / (1 - p))

    def _known(self) -> Batch:
        """The training sequences that the baselines are fitted on."""
        return self._arrays.batch(self._train[: self._fitting(_MOST_TESTED)])

    def _fitting(self, most: int) -> int:
        """How many sequences one batch may hold."""
        values = self.length * (self.input_size + self.output_size)
        if values > _MOST_VALUES:
            raise DataError(
                f"One sequence takes {values:,} values as inputs and targets, above the limit of "
                f"{_MOST_VALUES:,}. Cut the sequences into shorter ones."
            )
        return min(_MOST_VALUES // values, most)

    def _baseline_name(self) -> str:
        if self.objective == "cross_entropy":
            return "always answer the most common class"
        repeats = self.predicts_next and self.objective == "mse"
        return "repeat the last value" if repeats else "always answer the mean"

    def _as_steps(self, inputs: Any, lengths: Any) -> tuple[Array, Array | None]:
        return self._arrays.as_steps(inputs, lengths)

    def _as_targets(self, predictions: Array, lengths: Array | None) -> Array:
        return self._arrays.as_targets(predictions, lengths)

    def _require_targets(self) -> None:
        for part, batch in (("validation", self.validation), ("test", self.test)):
            if not batch.scored_steps.any():
                raise DataError(f"Every target of the {part} sequences is NaN.")

    def _pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays = {name: getattr(self.dataset, name) for name in ("inputs", "targets", "lengths")}
        options = {
            "objective": self.objective,
            "shuffle": self.shuffle,
            "every_step": self.every_step,
        }
        return {"options": options}, {name: a for name, a in arrays.items() if a is not None}

    @classmethod
    def _unpack(cls, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        inputs = arrays["inputs"]
        if "lengths" in arrays:
            inputs = [x[:length] for x, length in zip(inputs, arrays["lengths"], strict=True)]  # type: ignore[assignment]
        return cls(Dataset(inputs, arrays.get("targets")), **description["options"])

    def _as_python(self) -> str:
        arrays = "inputs" if self.predicts_next else "inputs, targets"
        return (
            f"dataset = rc.data.Dataset({arrays})  # your own arrays\n"
            f"task = rc.data.Sequences(dataset, {self.objective!r}, shuffle={self.shuffle}, "
            f"every_step={self.every_step})"
        )

    def __repr__(self) -> str:
        return f"Sequences({self.dataset!r}, {self.objective!r})"


def _with_ones(x: Array) -> Array:
    return np.concatenate([x, np.ones_like(x[..., :1])], axis=-1)
