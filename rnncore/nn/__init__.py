"""Layers and losses. Names, shapes and gate order are PyTorch's."""

from ._layers import GRU, LSTM, RNN
from ._linear import Linear
from ._losses import cross_entropy, mse_loss
from ._module import Module
from ._trace import Trace

__all__ = ["GRU", "LSTM", "RNN", "Linear", "Module", "Trace", "cross_entropy", "mse_loss"]
