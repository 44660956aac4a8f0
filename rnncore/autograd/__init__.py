"""Tensors and the tape that gives them gradients."""

from ._tensor import Tensor, tensor  # isort: skip  (first: it loads the operations in order)
from ._arithmetic import maximum, minimum, where
from ._gradcheck import gradcheck
from ._shapes import cat, split, stack
from ._tape import no_grad

concatenate = cat

__all__ = [
    "Tensor",
    "cat",
    "concatenate",
    "gradcheck",
    "maximum",
    "minimum",
    "no_grad",
    "split",
    "stack",
    "tensor",
    "where",
]
