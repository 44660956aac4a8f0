"""The several things that may be given as a task."""

import reprlib
from typing import Any, TypeAlias

from ..data import TASKS, Dataset, Sequences, Task, get_task
from ..errors import SettingsError

TaskLike: TypeAlias = str | Task | Dataset | tuple[Any, Any]


def as_task(task: TaskLike) -> Task:
    if isinstance(task, tuple) and len(task) == 2:
        task = Dataset(*task)
    if isinstance(task, Task | Dataset):
        return task if isinstance(task, Task) else Sequences(task)
    if isinstance(task, str) and task in TASKS:
        return get_task(task)
    raise SettingsError(
        f"task must be one of {', '.join(TASKS)}, a pair of arrays (inputs, targets), or a task "
        f"such as rc.data.Forecast(rc.data.read_table(path)), got {reprlib.repr(task)}"
    )
