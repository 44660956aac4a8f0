"""An estimate of the memory that a visitor's things take."""

from collections.abc import Iterable
from types import FunctionType, ModuleType

import numpy as np

import rnncore as rc
from rnncore_app.scheduler import Job


def weigh(thing: object, seen: set[int] | None = None) -> int:
    """Roughly the bytes that `thing` holds, apart from objects whose ids are in `seen`."""
    seen, total, pending = set() if seen is None else seen, 0, [thing]
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, type | ModuleType | FunctionType):
            continue
        seen.add(id(item))
        if isinstance(item, np.ndarray) and item.base is not None:
            pending.append(item.base)
        elif isinstance(item, np.ndarray):
            total += item.nbytes * (8 if item.dtype == object else 1)
        elif isinstance(item, bytes | bytearray | str):
            total += len(item)
        elif isinstance(item, list) and item and isinstance(item[0], float | str):
            total += 48 * len(item)  # a history or a column, too long to walk
        elif isinstance(item, list | tuple) and item and _is_of_a_snapshot(item[-1]):
            total += len(item) * weigh(item[-1], seen)  # there are many, all of one size
        else:
            pending += _parts(item)
    return total


def _is_of_a_snapshot(item: object) -> bool:
    """A snapshot, or a replay's pair of one and its projections."""
    is_pair = isinstance(item, tuple) and len(item) == 2
    return isinstance(item[0] if is_pair else item, rc.training.Snapshot)  # type: ignore[index]


def _parts(item: object) -> Iterable[object]:
    """Copies, since another thread may be changing them."""
    if isinstance(item, dict):
        copy = item.copy()
        return [*copy, *copy.values()]
    if isinstance(item, list | tuple):
        return item[:]
    if isinstance(item, rc.Tensor):  # which has slots, and no __dict__
        return [item.data, item.grad]
    if isinstance(item, Job):  # its thread and its call lead to other visitors
        return [item._progress, item._results]
    return list(getattr(item, "__dict__", {}).copy().values())
