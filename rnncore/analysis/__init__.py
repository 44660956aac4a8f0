"""What a network does, as arrays. `rnncore.plots` draws them."""

from ._comparison import Comparison, Difference, Outcome, Shape, Timing, compare
from ._forecasts import Backtest, backtest
from ._projection import Projection
from ._replay import Frame, Replay

__all__ = [
    "Backtest",
    "Comparison",
    "Difference",
    "Frame",
    "Outcome",
    "Projection",
    "Replay",
    "Shape",
    "Timing",
    "backtest",
    "compare",
]
