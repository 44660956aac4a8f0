"""What the spacing of a series' dates says about its season and its next dates."""

import numpy as np

from ..devices import Array

_DAY, _MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")


def season_length(times: Array | None) -> int:
    """Rows in the cycle that data at this spacing usually has: a day, a week or a year."""
    if times is None:
        return 1
    days = float(np.median(np.diff(_on_a_clock(times)) / _DAY))
    cycle = 1 if days < 1 else 7 if days < 7 else 365.25
    return max(round(cycle / days), 1) if days else 1


def next_times(times: Array | None, count: int) -> Array | None:
    """The `count` dates after the last, or None if the recent dates follow no regular rule."""
    if times is None:
        return None
    recent, ahead = _on_a_clock(times[-24:]), np.arange(1, count + 1)
    months, days = recent.astype("datetime64[M]"), recent.astype("datetime64[D]")
    if _is_even(months):  # calendar months differ in length, so count in months
        future = months[-1] + (months[-1] - months[-2]) * ahead
        if ((days + _DAY).astype(months.dtype) > months).all():
            return (future + _MONTH).astype(days.dtype) - _DAY + (recent[-1] - days[-1])
        return future + (recent[-1] - months[-1])
    if _is_even(recent):
        return recent[-1] + (recent[-1] - recent[-2]) * ahead
    if np.is_busday(days).all() and np.median(np.diff(days) / _DAY) == 1:
        return np.busday_offset(days[-1], ahead) + (recent[-1] - days[-1])
    return None


def _on_a_clock(times: Array) -> Array:
    """Years and months as days, which have a fixed length."""
    return times.astype(np.promote_types(times.dtype, "datetime64[D]"))


def _is_even(times: Array) -> bool:
    gaps = np.diff(times).astype(np.int64)
    return bool(gaps[0] > 0 and (gaps == gaps[0]).all())
