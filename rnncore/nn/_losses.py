"""Losses: the mean over the positions that a mask keeps. What it drops may hold anything.

Masks and class numbers are checked on the CPU, so pass NumPy arrays: reading one back from the GPU
works, but waits for it.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..autograd import Tensor, tensor
from ..autograd._tensor import TensorLike, as_tensor, record, unary
from ..devices import Array, namespace, to_device


def mse_loss(input: TensorLike, target: TensorLike, mask: ArrayLike | None = None) -> Tensor:
    """Mean squared error.

    `mask` is true where a value counts. It has the input's shape or the first axes of it, such as
    [T, B] for [T, B, outputs]. If nothing counts, the loss is 0.
    """
    prediction = input if isinstance(input, Tensor) else tensor(input)
    target = as_tensor(target, prediction, "the target")
    if target.shape != prediction.shape:
        # Broadcasting [N, 1] against [N] would silently compare every pair.
        raise ValueError(f"expected a target of shape {prediction.shape}, got {target.shape}")
    xp = namespace(prediction.data)
    keep, count = _kept(mask, prediction.shape)
    keep = keep if keep is None else xp.asarray(keep)
    error = _only(keep, prediction.data) - _only(keep, target.data)

    def backward(dloss: Array) -> list[Array | None]:
        dprediction = error * (dloss * (2 / count))
        return [dprediction, -dprediction if target.requires_grad else None]

    return record([prediction, target], [(error * error).sum() / count], backward)[0]


def cross_entropy(input: TensorLike, target: ArrayLike, mask: ArrayLike | None = None) -> Tensor:
    """Mean of -log softmax(input)[target].

    `input` [..., classes] holds logits, with classes last as `Linear` leaves them. `target` [...]
    holds class numbers. `mask` is as in `mse_loss`, against the target's shape.
    """
    logits = input if isinstance(input, Tensor) else tensor(input)
    labels = to_device(target, "cpu")
    if logits.ndim == 0 or labels.shape != logits.shape[:-1]:
        raise ValueError(
            f"expected a target of shape {logits.shape[:-1]} for logits of shape {logits.shape} "
            f"(classes last), got {labels.shape}"
        )
    xp, classes = namespace(logits.data), logits.shape[-1]
    keep, count = _kept(mask, labels.shape)
    labels = _class_numbers(_only(keep, labels), classes)
    keep = keep if keep is None else xp.asarray(keep[..., None])
    is_target = xp.asarray(labels)[..., None] == xp.arange(classes)

    scores = _only(keep, logits.data)
    scores = scores - scores.max(axis=-1, keepdims=True)  # so that exp cannot overflow
    log_p = scores - xp.log(xp.exp(scores).sum(axis=-1, keepdims=True))
    loss = -_only(keep, xp.where(is_target, log_p, 0)).sum() / count
    return unary(logits, loss, lambda dloss: _only(keep, xp.exp(log_p) - is_target) * dloss / count)


def _kept(mask: ArrayLike | None, shape: tuple[int, ...]) -> tuple[Array | None, int]:
    """The mask, shaped to broadcast against `shape`, and how many values it keeps (at least 1)."""
    if mask is None:
        return None, max(int(np.prod(shape)), 1)
    keep = to_device(mask, "cpu")
    if keep.shape != shape[: keep.ndim]:
        raise ValueError(f"expected a mask of shape {shape} or its first axes, got {keep.shape}")
    if keep.dtype != bool and not np.isin(keep, (0, 1)).all():
        raise ValueError("expected a mask of True and False (or 1 and 0), got other values")
    count = int(np.count_nonzero(keep) * np.prod(shape[keep.ndim :]))
    return keep.astype(bool).reshape(keep.shape + (1,) * (len(shape) - keep.ndim)), max(count, 1)


def _only(keep: Array | None, values: Array) -> Array:
    return values if keep is None else namespace(values).where(keep, values, 0)


def _class_numbers(labels: Array, classes: int) -> Array:
    wrong = ~np.isin(labels, np.arange(classes))
    if wrong.any():
        raise ValueError(
            f"expected class numbers from 0 to {classes - 1}, got {labels[wrong][0].item()!r}"
        )
    return labels.astype(np.intp)
