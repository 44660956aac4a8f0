"""The engine's notes and errors, in the words of the page that shows them."""

from collections.abc import Mapping

from rnncore.data.advice import reworded
from rnncore_app.settings import LABELS


def for_page(message: object, fields: Mapping[str, str] | None = None) -> str:
    """`fields` has the label of each option that the page offers besides the settings."""
    labels = LABELS | {"length": ""} | dict(fields or {})  # in a note, `length` is a file's

    def spell(option: str, value: object) -> str | None:
        if not (label := labels.get(option)):
            return None
        if isinstance(value, bool):
            is_column = label.endswith((" column", " by"))
            value = "yes" if value else "(none)" if is_column else "no"
        return f"“{label}”" if value is None else f"“{label}: {value}”"

    return reworded(str(message), spell, verb="use")
