"""Plotly figures of runs and analysis results."""

from ._forecast import forecast
from ._loss import loss
from ._predictions import predictions
from ._trajectories import trajectories

__all__ = ["forecast", "loss", "predictions", "trajectories"]
