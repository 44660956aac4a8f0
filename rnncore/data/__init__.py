"""Built-in tasks, and tasks made from users' tables."""

from ._catalog import TASKS, get_task
from ._forecast import Forecast
from ._synthetic import Adding, FlipFlop, Sine
from ._tables import Table, read_table
from ._task import Batch, Task

__all__ = [
    "TASKS",
    "Adding",
    "Batch",
    "FlipFlop",
    "Forecast",
    "Sine",
    "Table",
    "Task",
    "get_task",
    "read_table",
]
