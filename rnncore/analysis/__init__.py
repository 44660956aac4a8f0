"""What a network does, as arrays. `rnncore.plots` draws them."""

from ._forecasts import Backtest, backtest
from ._projection import Projection
from ._replay import Frame, Replay

__all__ = ["Backtest", "Frame", "Projection", "Replay", "backtest"]
