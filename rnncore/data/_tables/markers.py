"""Numbers such as -9999 that stand for a missing value.

A marker is one of the numbers that people choose for the purpose, and lies apart from the rest of
its column. The likelier a number is to be real, the further off or more often it must occur.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rnncore.data._tables._cells import number_text
from rnncore.data._words import counted, listed

Values = NDArray[np.float64]

_NINES = {float(f"{'9' * whole}.{'9' * part}") for whole in range(1, 11) for part in range(5)}
_SURE = {-value for value in _NINES if value >= 999} | {-8888, -7777, -32768, -32767, -(2**31)}
_LIKELY = {-value for value in _NINES if value < 999} | {-200, -888, -777}
_LIKELY |= {value for value in _NINES if value >= 99} | {32767, 65535, 2**31 - 1}
_FILL = 1e20  # from here on lie the fill values of netCDF and of GIS software
_ROUND_NEGATIVE = re.compile(r"-[1-9]0*")
_NAMES_THINGS = re.compile(
    r"(.*[\W_])?(labels?|class|category|id|subject|user|patient|participant)|.*(?-i:[a-z]I[dD])",
    re.IGNORECASE,
)
_MOST_CLASSES = 20


def markers_to_gaps(
    columns: Mapping[str, Values],
    notes: list[str],
    known: Sequence[str] = (),
    earlier: Mapping[str, Values] | None = None,
) -> list[str]:
    """Turn the columns' markers into NaN, in place, and return them with the `known` ones.

    `earlier` has the columns' values in a training file, beside which a new file's are judged.
    """
    markers = list(map(float, known))
    doubts = [
        (name, number, others)
        for name, values in columns.items()
        for number, others in _suspects(values, (earlier or {}).get(name, np.empty(0)))
    ]
    markers += [
        number for name, number, others in doubts if _is_marker(number, columns[name], others)
    ]
    # What marks gaps in one column needs less evidence in the next.
    for marker in dict.fromkeys(markers):
        names = [name for name, n, others in doubts if n == marker and _is_apart(n, others)]
        count = 0
        for name in names:
            count += int(np.count_nonzero(cells := columns[name] == marker))
            columns[name][cells] = np.nan
        if names:
            notes.append(
                f"Read {number_text(marker)} as a missing value in {counted(count, 'cell')} of "
                f"{listed(names, 3)}, far from the other values. If it is real, pass markers=False."
            )
    return [number_text(marker) for marker in dict.fromkeys(markers)]


def holds_labels(name: str, values: Values, expected: bool) -> bool:
    """Whether the numbers name classes or sequences, for which 999 is as good as any other."""
    is_named = bool(_NAMES_THINGS.fullmatch(name))
    if not (is_named or expected) or (np.nan_to_num(values) % 1).any():
        return False
    kinds = np.unique(values[~np.isnan(values)])
    return is_named or (0 < len(kinds) <= min(_MOST_CLASSES, len(values) / 2) and kinds[0] > -999)


def _suspects(values: Values, earlier: Values) -> list[tuple[float, Values]]:
    """The numbers that could be markers, each with the column's different other values."""
    ends = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if not any(_is_code(end) or _is_round_negative(end) for end in map(float, ends)):
        return []
    distinct = np.unique(values[~np.isnan(values)])
    is_code = np.isin(distinct, [*_SURE, *_LIKELY]) | (np.abs(distinct) >= _FILL)
    if is_code.sum() > 20:  # a column of huge numbers
        return []
    ordinary = distinct[~is_code]
    earlier = earlier[~np.isnan(earlier)]
    others = np.union1d(ordinary, earlier)
    found = [(number, others) for number in distinct[is_code].tolist()]
    if len(ordinary) and _is_round_negative(lowest := float(ordinary[0])):
        found.append((lowest, np.union1d(ordinary[1:], earlier)))
    return found if len(others) or len(found) == 1 else []


def _is_code(number: float) -> bool:
    return number in _SURE or number in _LIKELY or abs(number) >= _FILL


def _is_round_negative(number: float) -> bool:
    return bool(_ROUND_NEGATIVE.fullmatch(number_text(number)))


def _is_marker(number: float, values: Values, others: Values) -> bool:
    if not _is_apart(number, others):
        return False
    if number in _SURE or abs(number) >= _FILL:
        return True
    rows, distance = np.flatnonzero(values == number), _distance(number, others)
    if 0 < number < 999 and not 1 < len(rows) < len(values) / 2:  # a spike, or the usual price
        return False
    if len(others) < 5:  # too few to have a spread, as the levels of a switch are
        return len(rows) == 1 and number in _LIKELY and 50 < distance < np.inf
    if number not in _LIKELY:  # such as -1 or -500: an outage lasts a while, and a fee does not
        return len(rows) > 2 and bool((np.diff(rows) == 1).any()) and distance > 3
    nines = number_text(number).count("9")
    if len(rows) > 1:
        return distance > (1 if nines else 3) or (len(rows) > 2 and others[0] >= 0 > number)
    return distance > (3 if nines >= 3 else 50)


def _is_apart(number: float, others: Values) -> bool:
    """Whether the number could not well be one more of the others."""
    if not len(others):
        return True
    if abs(number) >= _FILL:
        return bool(abs(number) / 1e6 > np.abs(others).max())
    if number > 0:
        return bool(number > 2 * others[-1]) and _distance(number, others) > 0.5
    return bool(others[0] >= 0) or _distance(number, others) > 0.5


def _distance(number: float, others: Values) -> float:
    """How far the number lies outside the others, in units of their spread without outliers."""
    if not len(others):
        return np.inf
    low, first, last, high = np.quantile(others, [0, 0.05, 0.95, 1]).tolist()
    outside = max(low - number, number - high, 0)
    return outside / (last - first) if last > first else np.inf if outside else 0
