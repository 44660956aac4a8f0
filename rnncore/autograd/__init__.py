"""Tensors and the tape that gives them gradients."""

from ._tape import no_grad
from ._tensor import Tensor, tensor

__all__ = ["Tensor", "no_grad", "tensor"]
