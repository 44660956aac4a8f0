"""RNN Lab's engine."""

from . import nn, optim
from ._version import __version__
from .autograd import Tensor, no_grad, tensor
from .errors import BackendUnavailable, DataError, FormatError, SettingsError

__all__ = [
    "BackendUnavailable",
    "DataError",
    "FormatError",
    "SettingsError",
    "Tensor",
    "__version__",
    "nn",
    "no_grad",
    "optim",
    "tensor",
]
