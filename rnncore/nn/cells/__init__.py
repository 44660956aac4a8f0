"""The cells that come with the lab, a file for each, and examples for your own."""

from .elman import RNNCell
from .gru import GRUCell
from .leaky import LeakyRNNCell
from .lstm import LSTMCell
from .peephole import PeepholeLSTMCell

__all__ = ["GRUCell", "LSTMCell", "LeakyRNNCell", "PeepholeLSTMCell", "RNNCell"]
