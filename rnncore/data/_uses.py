"""The three uses of a user's file, described once for the command line and the app."""

from collections.abc import Mapping
from typing import Any

from ._classify import Classify
from ._classify._plan import LAYOUTS
from ._forecast import Forecast
from ._tables import OPTION_HELP, Table, read_table, read_text
from ._tables._options import OptionHelp
from ._tables._read import Source
from ._task import Task
from ._text import Text

TASK_OPTIONS = {
    "forecast": {
        "target": OptionHelp("text", "Column", "The column to forecast. Default: the last one."),
        "horizon": OptionHelp("count", "Horizon", "How many steps ahead to forecast."),
        "inputs": OptionHelp("texts", "Also read", "Other columns whose past may help."),
        "season": OptionHelp("count", "Season", "Rows in one cycle; 1 for none."),
        "context": OptionHelp("count", "Context", "Rows read before a prediction counts."),
    },
    "classify": {
        "layout": OptionHelp(
            "choice",
            "Layout",
            "long: a row for each step. rows: a sequence in each row. text: a text in each row.",
            tuple(LAYOUTS),
        ),
        "label": OptionHelp("text", "Label column", "The column with the classes."),
        "id": OptionHelp("column", "Id column", "The column that tells the sequences apart."),
        "order_by": OptionHelp("column", "Order steps by", "The column that orders the steps."),
        "inputs": OptionHelp("texts", "Input columns", "The columns with the values or the text."),
        "split": OptionHelp("column", "Split column", "A column that says train or test."),
        "length": OptionHelp("count", "Most steps", "Longer sequences are cut to this."),
    },
    "text": {
        "length": OptionHelp("count", "Window", "Characters in a training sequence."),
        "vocabulary": OptionHelp("count", "Most symbols", "Rarer characters become one symbol."),
    },
}

READING_OPTIONS = {
    "forecast": OPTION_HELP,
    "classify": {k: v for k, v in OPTION_HELP.items() if k not in ("time", "order", "series")},
    "text": {"encoding": OPTION_HELP["encoding"]},
}


def read_for(use: str, source: Source, name: str, options: Mapping[str, Any]) -> Table | str:
    """The file, read with those of the `options` that are the reader's."""
    reading = {k: value for k, value in options.items() if k in READING_OPTIONS[use]}
    if use == "text":
        return read_text(source, name=name, **reading)
    if use == "classify":  # its rows are not times, so they stay as they are
        reading["time"] = False
    return read_table(source, name=name, **reading)


def task_for(use: str, data: Table | str, name: str, options: Mapping[str, Any]) -> Task:
    """The task for what `read_for` returned, with those of the `options` that are the task's."""
    chosen = {k: value for k, value in options.items() if k in TASK_OPTIONS[use]}
    if isinstance(data, str):
        return Text(data, source=name, **chosen)
    return Classify(data, **chosen) if use == "classify" else Forecast(data, **chosen)
