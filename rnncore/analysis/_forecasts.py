from dataclasses import dataclass

import numpy as np

from ..data import Forecast
from ..devices import Array
from ..training import Run
from ..training._model import predict


@dataclass(frozen=True)
class Backtest:
    """A series, what the network predicted for its test period, and its forecast past the end."""

    name: str
    times: Array  # [rows] dates, or row numbers if the series has no regular dates
    values: Array  # [rows] NaN in gaps
    predictions: Array  # [rows] each made `horizon` rows earlier; NaN where none was scored
    validation_start: int
    test_start: int
    future_times: Array  # [horizon]
    forecast: Array  # [horizon]

    @property
    def future_labels(self) -> list[str]:
        """`future_times` as text: dates, with the time of day if there is one, or row numbers."""
        if self.future_times.dtype.kind != "M":
            return [f"row {row}" for row in self.future_times]
        days = self.future_times.astype("datetime64[D]")
        return (
            (days if (days == self.future_times).all() else self.future_times).astype(str).tolist()
        )


def backtest(run: Run) -> Backtest:
    """Lay a forecasting run's test predictions and forecast along its series."""
    task, forecast = run.task, run.forecast()
    assert isinstance(task, Forecast)
    test, rows = task.test, len(task.values)
    assert test.rows is not None
    assert test.mask is not None
    outputs = predict(run._copy_with(run.model.state_dict()), test.x)
    scored, predictions = test.mask[..., -1], np.full(rows, np.nan)
    predictions[test.rows[scored] + task.horizon] = task.to_units(outputs, test)[scored, -1]
    times, future = _positions(task)
    splits = task.validation_start, task.test_start
    return Backtest(task.target, times, task.values, predictions, *splits, future, forecast)


def _positions(task: Forecast) -> tuple[Array, Array]:
    """Where the rows and the forecast lie on one axis."""
    if task.times is not None and task.future_times is not None:
        return task.times, task.future_times
    last = task.first_row + len(task.values)
    return np.arange(last - len(task.values), last) + 1, np.arange(last, last + task.horizon) + 1
