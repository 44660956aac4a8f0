"""Whether a table holds labelled sequences, rather than a series with the weather beside it."""

import re
from typing import NamedTuple

import numpy as np

from ...errors import DataError
from .._tables import Table
from .._tables._header import CALENDAR_NAME, TIME_NAME
from .._tables._review import FEWEST_STEPS, numbered_alike
from .._tables._wording import FASTTEXT
from ._fields import Field, Fields
from ._labels import LABEL_NAME, LABEL_OR_QUANTITY
from ._long import ID_NAME

_MOST_CLASSES = 100
_MOST_CODES = 20  # more whole numbers than this beside dates are counts
_ENDS = 6  # labels and ids stand among so many columns at either end


class Label(NamedTuple):
    name: str
    is_sure: bool  # or the table may as well be a series


def find_label(table: Table) -> Label | None:
    """The column that labels the table's sequences, going by its name and by what it labels."""
    try:
        fields = list(Fields.of(table).values())
    except DataError:  # cells that look like lists of numbers, and are not
        return None
    ends = list(dict.fromkeys([*fields[:_ENDS], *fields[-_ENDS:]]))
    is_dated = table.times is not None or any(field.is_dates for field in ends)
    is_timed = is_dated or bool(table.understood.get("time"))
    repeating = [field for field in ends if _repeats(field)]
    labels = [field for field in repeating if field.count <= _MOST_CLASSES]
    named = [field for field in labels if _is_named_label(field)]
    labels = named or [field for field in labels if not field.is_called(ID_NAME)]

    for label in labels:
        if _labels_texts(label, fields) or _labels_rows(label, fields):
            if named or not is_timed:
                return Label(label.name, True)
        elif any(_labels_ids(label, ids) for ids in repeating if ids is not label):
            # Dated shops have a region or a category, and are forecast one at a time.
            if not is_dated or (named and not label.is_called(".*category.*")):
                return Label(label.name, True)
            if named or "series" not in table.choices:
                return Label(label.name, False)
    for label in named:
        is_category = label.is_called(".*category.*")
        has_inputs = any(not (f is label or f.is_dates or _is_time(f)) for f in fields)
        if is_timed and (is_category or not (label.is_text or label.count <= _MOST_CODES)):
            continue
        if has_inputs:
            return Label(label.name, not (is_timed or is_category))
    return None


def _is_time(field: Field) -> bool:
    return bool(TIME_NAME.fullmatch(field.name) or CALENDAR_NAME.fullmatch(field.name))


def _repeats(field: Field) -> bool:
    if _is_time(field) or not field.is_discrete or field.is_dates:
        return False
    return bool(1 < field.count <= field.filled.sum() / 2)


def _is_named_label(field: Field) -> bool:
    is_called = field.is_called(f"{LABEL_NAME}|{LABEL_OR_QUANTITY}")
    return is_called or field.kinds[0].startswith(FASTTEXT)


def _labels_texts(label: Field, fields: list[Field]) -> bool:
    """Whether the rest of a row is a text, with no measurement beside it."""
    others = [field for field in fields if field is not label and not field.is_dates]
    numbers = (field for field in others if not field.is_text and not field.is_called(ID_NAME))
    if len(others) > 2 * _ENDS or not all(_repeats(f) or _counts_rows(f) for f in numbers):
        return False
    for field in others:
        # "Week 1" and "Week 2" are one text.
        wordings = {re.sub(r"\d+", "0", cell) for cell in field.sample} if field.is_text else set()
        is_varied = 2 * len(wordings) > len(field.sample) > 0
        if is_varied or (len(wordings) > label.count and field.mean_length > 15):
            return True
    return False


def _counts_rows(field: Field) -> bool:
    return bool((np.diff(field.cells) == 1).all())


def _labels_rows(label: Field, fields: list[Field]) -> bool:
    """Whether the rest of a row is a sequence, in columns such as t1, t2, t3."""
    numbers = {field.name: field for field in fields if not field.is_text}
    steps = [numbers[name] for name in numbered_alike(numbers)]
    if len(steps) < FEWEST_STEPS or label in steps[1:-1]:
        return False
    return label not in steps or 3 * label.count <= steps[len(steps) // 3].count


def _labels_ids(label: Field, ids: Field) -> bool:
    """Whether the rows of each id make a sequence with one label."""
    if ids.count < 2 * label.count or not label.is_constant_in(ids):
        return False
    is_in_blocks = ids.count >= 6 and bool((np.diff(ids.codes) >= 0).all())
    return ids.is_called(ID_NAME) or is_in_blocks
