"""Plotly figures of runs and analysis results."""

from ._comparison import error_by_step, errors, loss_curves, overlaid_trajectories, speed
from ._forecast import forecast
from ._loss import loss
from ._predictions import predictions
from ._trajectories import trajectories

__all__ = [
    "error_by_step",
    "errors",
    "forecast",
    "loss",
    "loss_curves",
    "overlaid_trajectories",
    "predictions",
    "speed",
    "trajectories",
]
