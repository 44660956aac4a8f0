"""What training needs to know about a task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..devices import Array


@dataclass(frozen=True)
class Batch:
    """Sequences as the network sees them."""

    x: Array  # [T, B, inputs]
    y: Array  # [T, B, outputs]
    mask: Array | None = None  # shaped like y, true where a target counts; None if all do
    rows: Array | None = None  # [T, B] where each step lies in a series, if it came from one

    def first(self, count: int) -> "Batch":
        """The first `count` sequences."""
        parts = (self.mask, self.rows)
        optional = (None if part is None else part[:, :count] for part in parts)
        return Batch(self.x[:, :count], self.y[:, :count], *optional)

    def scored(self, values: Array) -> Array:
        """The entries of a y-shaped array that count, flattened."""
        return values.ravel() if self.mask is None else values[self.mask]


@dataclass(frozen=True)
class Signals:
    """A batch as people read it: named channels, each [T, B], in the data's own units."""

    inputs: dict[str, Array]
    targets: dict[str, Array]  # NaN where a step is not scored
    predictions: dict[str, Array]


class Task(ABC):
    """A source of training batches, with held-out data and a trivial baseline to beat."""

    name: str
    title: str
    description: str
    baseline_name: str
    input_names: Sequence[str]
    output_names: Sequence[str]
    length: int  # steps in a sequence
    predicts_next = False  # its targets are later inputs, so a model must not look ahead
    defaults: Mapping[str, Any] = {}  # settings that differ from the usual ones

    @property
    def input_size(self) -> int:
        return len(self.input_names)

    @property
    def output_size(self) -> int:
        return len(self.output_names)

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        """A training batch of `size` sequences."""

    @property
    @abstractmethod
    def validation(self) -> Batch:
        """Held-out sequences, watched during training."""

    @property
    @abstractmethod
    def test(self) -> Batch:
        """Held-out sequences that play no part in training or in choosing weights."""

    @abstractmethod
    def baseline(self, batch: Batch) -> Array:
        """What the trivial strategy predicts, shaped like `batch.y`."""

    def loss(self, predictions: Array, batch: Batch) -> float:
        """The mean squared error that training reduces."""
        return float(np.mean(batch.scored(predictions - batch.y) ** 2))

    def score(self, predictions: Array, batch: Batch) -> dict[str, float]:
        """Scores by name, the main one first."""
        return {"mse": self.loss(predictions, batch)}

    def signals(self, predictions: Array, batch: Batch) -> Signals:
        targets = batch.y if batch.mask is None else np.where(batch.mask, batch.y, np.nan)
        return Signals(
            _channels(self.input_names, batch.x),
            _channels(self.output_names, targets),
            _channels(self.output_names, predictions),
        )


def _channels(names: Sequence[str], values: Array) -> dict[str, Array]:
    return {name: values[..., k] for k, name in enumerate(names)}
