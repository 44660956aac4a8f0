"""Markers for missing values become gaps, and real values stay."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from rnncore.data import Classify
from rnncore.data._tables import Table, read_new_table, read_table


def table_of(options=None, earlier=None, **columns) -> Table:
    rows = [columns, *zip(*columns.values(), strict=True)]
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    return read_new_table(text.encode(), earlier or {}, **options or {})


def between(low, high, count=120, decimals=1):
    return np.random.default_rng(0).uniform(low, high, count).round(decimals)


def holding(values, number, rows):
    values = values.copy()
    values[rows] = number
    return values


ONCE, LAST, SCATTERED, OUTAGE = [40], [-1], [7, 37, 67, 97], [20, 21, 22, 23, 80]


@pytest.mark.parametrize(
    ("values", "marker", "rows"),
    [
        (between(50, 150), -9999, LAST),
        (between(0, 90_000), -999, ONCE),
        (between(-30, 30), -999.9, ONCE),
        (between(-30, 30), -99, SCATTERED),
        (between(0, 1, decimals=2), -9.99, slice(70)),
        (between(0, 1, decimals=2), -200, ONCE),
        (between(2, 1500), -200, SCATTERED),
        (between(0, 360), 999, SCATTERED),
        (between(50, 150), 9999, LAST),
        (between(0, 25), 99.9, OUTAGE),
        (between(0, 6, decimals=0), 999, OUTAGE),
        (between(100, 120), -1, OUTAGE),
        (between(-400, 3000), -32768, ONCE),
        (between(270, 300), 9.96921e36, OUTAGE),
        (holding(between(50, 150), 60_000, [3]), -9999, ONCE),
    ],
)
def test_a_marker_is_a_gap_unless_the_user_says_no(values, marker, rows):
    written = holding(values, marker, rows)
    table = table_of(v=written)
    assert_array_equal(table.column("v"), holding(values, np.nan, rows))
    assert table.notes[0].startswith(f"Read {marker} as a missing value")
    assert_array_equal(table_of({"markers": False}, v=written).column("v"), written)


@pytest.mark.parametrize(
    "values",
    [
        holding(between(500, 600), 0, OUTAGE),  # a shop that was shut
        holding(between(50, 150), 5000, SCATTERED),
        holding(between(50, 150), 987.6, LAST),
        holding(between(5, 20), 99, ONCE),
        holding(between(90, 110), -200, ONCE),  # a refund
        holding(between(20, 40), -500, SCATTERED),  # the rent
        holding(between(-300, 300), -200, SCATTERED),
        holding(between(-900, 900), -999, ONCE),
        holding(between(0, 25, decimals=0), -1, OUTAGE),  # frost
        holding(between(1005, 1010), 999, OUTAGE),  # air pressure
        holding(between(700, 990), 999, OUTAGE),  # a sensor at its limit
        holding(between(39, 49), 99.99, slice(90)),  # a price and its discounts
        np.tile([0.0, 999.0], 60),
        np.tile([-32768.0, 32767.0], 60),
        np.tile([-200.0, 0.0, 100.0], 40),
        2.0 ** np.arange(70),
        between(1, 9) * 1e24,
    ],
)
def test_real_values_stay(values):
    table = table_of(v=values)
    assert_array_equal(table.column("v"), values)
    assert (table.notes, table.options) == ([], {})


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([3, 30, 300, 3000]), st.integers(-3, 3))
def test_whole_numbers_that_pass_through_a_markers_value_stay(seed, scale, level):
    noise = np.random.default_rng(seed).standard_t(4, 200)
    for values in noise, noise.cumsum() / 10:
        values = (scale * (level + values)).round()
        assert_array_equal(table_of(v=values).column("v"), values)


def test_each_column_is_judged_with_the_help_of_the_others():
    table = table_of(
        humidity=holding(between(0, 1), -200, OUTAGE),
        gas=holding(between(600, 2000), -200, ONCE),
        profit=holding(between(-400, 400), -200, OUTAGE),
        dead=np.full(120, -200),
        two=holding(holding(between(0, 9), -9999, ONCE), 999, OUTAGE),
    )
    assert np.isnan(table.values).sum(axis=0).tolist() == [5, 1, 0, 120, 6]
    assert table.options == {"markers": ["-200", "-9999", "999"]}


@pytest.mark.parametrize(("name", "code"), [("kind", 999), ("kind", -99), ("SubjectID", -9999)])
def test_labels_and_ids_stay(name, code):
    labels = np.tile([1, 2, 3, 4, 5, code], 20)
    table = table_of({"time": False}, **{name: labels}, v=holding(between(0, 1), code, OUTAGE))
    assert_array_equal(table.column(name), labels)
    assert np.isnan(table.column("v")).sum() == len(OUTAGE)


def test_a_new_file_is_judged_beside_the_training_file():
    old = table_of(gas=holding(between(600, 2000), -200, OUTAGE), sold=between(0, 1200))
    earlier = dict(zip(old.columns, old.values.T, strict=True))
    columns = {"gas": [700, 900, 1500, -9999, 1100, -200], "sold": [10, 11, 12, 13, 14, 999]}
    assert np.isnan(table_of(**columns).values[-1]).tolist() == [False, True]
    new = table_of(old.options, earlier, **columns)
    assert_array_equal(new.column("gas"), [700, 900, 1500, np.nan, 1100, np.nan])
    assert_array_equal(new.column("sold"), columns["sold"])


def test_what_was_trained_on_as_data_stays_data():
    earlier = {"v": holding(between(50, 150), -9999, ONCE)}
    assert table_of({}, earlier, v=[60, -9999, 70]).column("v")[1] == -9999


def test_markers_inside_a_cell_that_holds_a_sequence():
    rows = [f'{"ab"[k % 2]},"[{k}, 2.5, {-9999 if k == 4 else 7}, 1]"' for k in range(20)]
    content = "\n".join(["label,values", *rows]).encode()
    for markers, lowest in (None, 0), (False, -9999):
        task = Classify(read_table(content, time=False, markers=markers))
        assert np.concatenate(task._examples.sequences).min() == lowest
        assert any("Read -9999" in note for note in task.notes) == (markers is None)


def test_wrong_options_are_named():
    with pytest.raises(ValueError, match="markers must be True, False or a list of numbers"):
        read_table(b"1\n2\n", markers=["x"])
    with pytest.raises(ValueError, match="'marker' is not an option"):
        read_new_table(b"1\n2\n", {}, marker=False)
