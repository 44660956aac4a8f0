"""The tape: a record of operations, played in reverse to apply the chain rule."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from ..devices import Array

if TYPE_CHECKING:
    from ._tensor import Tensor

# Takes one gradient per output (None if unused) and returns one per input.
Backward: TypeAlias = Callable[..., Sequence[Array | None]]

# A context variable, so that one thread's no_grad does not silence another thread's training.
recording = ContextVar("recording", default=True)
_clock = itertools.count()


@contextmanager
def no_grad() -> Iterator[None]:
    """Compute without recording, and so without keeping what a backward pass would need."""
    token = recording.set(False)
    try:
        yield
    finally:
        recording.reset(token)


@dataclass(eq=False, slots=True)
class Node:
    """One recorded operation."""

    inputs: Sequence[Tensor]
    backward: Backward | None
    output_count: int
    time: int = field(default_factory=_clock.__next__)


def backpropagate(root: Tensor, droot: Array) -> dict[Tensor, Array]:
    """Return the gradient of every leaf that `root` depends on, and free the tape behind it."""
    leaves: dict[Tensor, Array] = {}
    pending: dict[tuple[Node, int], Array] = {}

    def add(target: Tensor, gradient: Array) -> None:
        if target._origin is None:
            leaves[target] = _sum(leaves.get(target), gradient)
        else:
            pending[target._origin] = _sum(pending.get(target._origin), gradient)

    add(root, droot)
    for node in _newest_first(root):
        assert node.backward is not None
        doutputs = [pending.pop((node, index), None) for index in range(node.output_count)]
        for source, gradient in zip(node.inputs, node.backward(*doutputs), strict=True):
            if source.requires_grad and gradient is not None:
                add(source, gradient)
        node.inputs, node.backward = (), None
    return leaves


def _sum(total: Array | None, gradient: Array) -> Array:
    # Never in place: an operation may hand the same array to several inputs.
    return gradient if total is None else total + gradient


def _newest_first(root: Tensor) -> list[Node]:
    """Every node behind `root`. A loop, since recursion would overflow on long graphs."""
    found: set[Node] = set()
    unvisited = [root]
    while unvisited:
        origin = unvisited.pop()._origin
        if origin is None or origin[0] in found:
            continue
        node = origin[0]
        if node.backward is None:
            raise RuntimeError(
                "backward() already ran through this computation and freed it. Compute it again, "
                "add the losses before one backward(), or detach() a state carried between batches."
            )
        found.add(node)
        unvisited.extend(node.inputs)
    return sorted(found, key=lambda node: node.time, reverse=True)
