"""Forecasting a column of a table."""

from .task import MAX_HORIZON, Forecast

__all__ = ["MAX_HORIZON", "Forecast"]
