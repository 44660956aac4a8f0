"""Optimisers, gradient clipping and learning-rate schedules."""

from ._clipping import clip_grad_norm_, clip_grad_value_
from ._optimizers import SGD, Adam, Optimizer
from ._schedules import cosine_decay

__all__ = ["SGD", "Adam", "Optimizer", "clip_grad_norm_", "clip_grad_value_", "cosine_decay"]
