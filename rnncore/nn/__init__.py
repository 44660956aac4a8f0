"""Layers and losses. Names, shapes and gate order are PyTorch's."""

from . import init
from ._activations import GELU, ReLU, Sigmoid, SiLU, Softmax, Swish, Tanh
from ._attention import Attention
from ._dropout import Dropout
from ._embedding import Embedding
from ._layers import GRU, LSTM, RNN
from ._linear import Linear
from ._losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss
from ._module import Module
from ._normalization import LayerNorm
from ._products import Collapse, Dense, Temporal
from ._recurrence import Recurrence
from ._sampling import sample
from ._sequential import Sequential
from ._state import detach
from ._trace import Trace
from .cell import Cell
from .cells import GRUCell, LeakyRNNCell, LSTMCell, PeepholeLSTMCell, RNNCell

__all__ = [
    "GELU",
    "GRU",
    "LSTM",
    "RNN",
    "Attention",
    "Cell",
    "Collapse",
    "Dense",
    "Dropout",
    "Embedding",
    "GRUCell",
    "LSTMCell",
    "LayerNorm",
    "LeakyRNNCell",
    "Linear",
    "Module",
    "PeepholeLSTMCell",
    "RNNCell",
    "ReLU",
    "Recurrence",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Swish",
    "Tanh",
    "Temporal",
    "Trace",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "detach",
    "init",
    "mse_loss",
    "sample",
]
