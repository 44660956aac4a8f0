"""The built-in tasks by name, and how any task is written to a run's file and to Python."""

import csv
import inspect
from collections.abc import Callable, Mapping
from importlib import resources
from typing import Any

import numpy as np

from .._checks import one_of
from ..devices import Array
from ._forecast import Forecast, Scaling
from ._synthetic import Adding, FlipFlop, Sine, Synthetic
from ._tables import Table
from ._task import Task

READING_OPTIONS = ("dayfirst", "decimal", "encoding", "separator")  # of read_table

_SERIES = {
    "sunspots": (
        "Sunspots",
        "Predict the yearly sunspot number, whose cycle lasts about 11 years. "
        "Data: National Geophysical Data Center, 1700 to 2008, public domain.",
    ),
    "co2": (
        "CO₂ at Mauna Loa",
        "Predict weekly CO₂ in ppm: a rising trend with a yearly season. "
        "Data: Keeling and Whorf (Scripps), 1958 to 2001, public domain.",
    ),
}


def _sunspots(horizon: int = 1, context: int | None = None) -> Task:
    return _named(Forecast(_bundled_table("sunspots"), None, horizon, context), "sunspots")


def _co2(horizon: int = 12, context: int | None = None) -> Task:
    return _named(Forecast(_bundled_table("co2"), None, horizon, context), "co2")


_MAKERS: dict[str, Callable[..., Task]] = {
    "flipflop": FlipFlop,
    "adding": Adding,
    "sine": Sine,
    "sunspots": _sunspots,
    "co2": _co2,
}
TASKS = tuple(_MAKERS)


def get_task(name: str, **options: int) -> Task:
    """A built-in task: one of `TASKS`. Generated ones take `length`, and series `horizon`."""
    maker = _MAKERS[one_of("task", name, TASKS)]
    for option in options:
        one_of(f"an option of the {name} task", option, inspect.signature(maker).parameters)
    return maker(**options)


def _bundled_table(name: str) -> Table:
    # Our own tidy files need no guessing, and this way a built-in task needs no pandas.
    text = resources.files(__package__).joinpath("series", f"{name}.csv").read_text("utf-8")
    dates, values = zip(*list(csv.reader(text.splitlines()))[1:], strict=True)
    column = np.array([[float(value or "nan")] for value in values])
    return Table([name], column, np.array(dates, "datetime64[D]"))


def _named(task: Forecast, name: str) -> Forecast:
    if name in _SERIES:
        task.name, (task.title, task.description) = name, _SERIES[name]
    return task


def pack_task(task: Task) -> tuple[dict[str, Any], dict[str, Array]]:
    """JSON and arrays from which `unpack_task` rebuilds the task, with no other file."""
    if type(task) in (FlipFlop, Adding, Sine) and isinstance(task, Synthetic):
        return {"name": task.name, "options": task.options}, {}
    if type(task) is not Forecast:
        raise TypeError(f"A run on a {type(task).__name__} cannot be saved: a file holds no code.")
    table = task.table
    description = {
        "name": task.name,
        "options": {"target": task.target, "horizon": task.horizon, "context": task.context},
        "table": {"notes": table.notes, "source": table.source, "options": table.options},
    }
    arrays = {
        "values": table.column(task.target),  # other columns were not used, and may be private
        "change_scale": task.scaling.change,
        "level_scale": np.array(task.scaling.level),
    }
    return description, arrays if table.times is None else arrays | {"times": table.times}


def unpack_task(description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Task:
    name, options = description["name"], description["options"]
    if "table" not in description:
        return get_task(name, **options)
    about = description["table"]
    table = Table(
        [str(options["target"])],
        arrays["values"][:, None],
        arrays.get("times"),
        [str(note) for note in about["notes"]],
        str(about["source"]),
        dict(about["options"]),
    )
    task = Forecast(table, **options)
    saved = np.append(arrays["change_scale"], arrays["level_scale"])
    if not np.allclose(saved, np.append(task.scaling.change, task.scaling.level), 1e-9, 0):
        raise ValueError("its scaling does not belong to its data")
    task.scaling = Scaling(saved[:-1], float(saved[-1]))  # to the last bit, on any machine
    return _named(task, name)


def task_as_python(task: Task) -> str:
    """Statements that set `task`. Users' text appears only as string literals."""
    if not isinstance(task, Forecast):
        return f"task = rc.data.{task!r}"
    sizes = f"horizon={task.horizon}, context={task.context}"
    if task.name in _SERIES:
        return f"task = rc.data.get_task({task.name!r}, {sizes})"
    options = "".join(f", {k}={v!r}" for k, v in task.table.options.items() if k in READING_OPTIONS)
    return (
        f"table = rc.data.read_table({task.table.source or 'your-file.csv'!r}{options})\n"
        f"task = rc.data.Forecast(table, target={task.target!r}, {sizes})"
    )
