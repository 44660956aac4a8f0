"""Numbers as people write them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rnncore.data._tables import Table, read_table
from rnncore.errors import AmbiguousData


def read(cells: list[str], separator: str = "\t", **options) -> Table:
    rows = [f"shop{separator}v", *(f'x{separator}"{cell}"' for cell in cells)]
    return read_table("\n".join(rows).encode(), **options)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("1,234,567", 1234567),
        ("1.234.567", 1234567),
        ("12,34,567", 1234567),
        ("0,125", 0.125),
        ("1.234", 1.234),
        ("1,5E-3", 0.0015),
        ("-$1,200.50", -1200.5),
        ("$ (12.50)", -12.5),
        ("12,5 €", 12.5),
        ("12.5%", 12.5),
        ("−3.5", -3.5),
        ("3.5-", -3.5),
        ("\uff11\uff0e\uff12", 1.2),
    ],
)
def test_spellings(cell, value):
    assert read([cell, "7"]).column("v").tolist() == [value, 7]


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "NaN", "null", "-", "?", ".", "#DIV/0!", "-inf"])
def test_missing_values_are_gaps(cell):
    table = read(["1", cell, "3"])
    assert_array_equal(table.column("v"), [1, np.nan, 3])
    assert table.notes[1:] == ["Column 'v' has 1 gap in 3 rows."]


@pytest.mark.parametrize("cell", ["about 5", "<0.1", "1_0", "1.2.3", "1e999", "3 4", "(5"])
def test_a_stray_cell_is_a_gap_with_a_note(cell):
    table = read(["1", cell, "3"])
    assert_array_equal(table.column("v"), [1, np.nan, 3])
    assert f"{cell!r} on line 3" in " ".join(table.notes)


@pytest.mark.parametrize(("cell", "separator"), [("1,234", "\t"), ("1.234", ";")])
def test_a_real_ambiguity_is_asked_about(cell, separator):
    with pytest.raises(AmbiguousData, match=rf"'{cell}' on line 3.*decimal=") as caught:
        read(["5", cell], separator)
    assert caught.value.option == "decimal"
    assert set(caught.value.choices) == {"1234", "1.234"}
    for answer, mark in caught.value.choices.items():
        assert read(["5", cell], separator, decimal=mark).column("v")[1] == float(answer)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('a,b\n"1,234",1\n', 1234),
        ("a;b\n1,234;1\n", 1.234),
        ("a\tb\n1,234\t0.5\n", 1234),
        ("a\tb\n1.234\t0,5\n", 1234),
    ],
)
def test_the_separator_or_another_column_settles_it_with_a_note(text, value):
    table = read_table(text.encode())
    assert table.values[0, 0] == value
    assert f"on line 2 as {value}." in table.notes[0]


def test_one_telling_cell_settles_a_long_column():
    cells = ["1,234"] * 5_000
    cells[2_501] = "1,5"
    assert read(cells).column("v")[0] == 1.234


def test_sentinels_are_kept_and_pointed_out():
    table = read(["20", "-9999", "22"])
    assert table.column("v")[1] == -9999
    assert "holds -9999 in 1 row" in table.notes[-1]
    assert "-99" not in " ".join(read(["-120", "-99", "50"]).notes)
