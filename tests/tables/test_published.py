"""Headers, times and .ts files in the shapes that archives and agencies publish."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rnncore as rc


def read(*lines, **options):
    return rc.data.read_table("\n".join(lines).encode(), **options)


@pytest.mark.parametrize("time", [None, False])
@pytest.mark.parametrize(
    "names", [range(1998, 2003), range(2020, 2015, -1), range(1950, 1975, 5), range(5), range(1, 6)]
)
def test_years_or_step_numbers_across_are_the_header(names, time):
    header = ",".join(map(str, ["Land", *names]))
    table = read("Source,Us", "", header, "A,5,3,8,1,9", "B,2,7,4,6,1", "C,3,3,1,5,2", time=time)
    assert table.columns == list(map(str, names))
    assert table.values[:, 0].tolist() == [5, 2, 3]


def test_step_numbers_head_rows_of_different_lengths():
    table = read("class,1,2,3,4,5", "a,5,3,8", "b,2,7,4,6,1", "a,3,3", time=False)
    assert table.text["class"].tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    "lines",
    [
        ["up,1,2,3,4", "down,9,5,4,1", "up,2,5,6,8"],
        ["a,2001,2002,2003,2004", "b,2011,2012,2013,2014", "c,1990,1991,1992,1993"],
        ["1,2,3,4", "7,1,5,2", "3,3,9,1"],
    ],
)
def test_data_that_happens_to_count_up_stays_data(lines):
    assert len(read(*lines, time=False).values) == 3


def test_columns_made_by_a_few_unquoted_commas_go_back_into_the_text():
    rows = [f'{"ab"[k % 2]},"so long {"x" * k}",,' for k in range(12)]
    table = read("c1,c2,,", *rows, "a,well,then,go", time=False)
    assert table.names == ["c1", "c2"]
    assert set(table.text["c1"]) == {"a", "b"}
    assert table.text["c2"][[0, -1]].tolist() == ["so long", "well, then, go"]


HOURS = np.datetime64("2021-03-27T21:30") + np.arange(30).astype("m8[h]")
DAYS = np.datetime64("2003-12-10") + np.arange(40)
MONTHS = np.datetime64("1999-11") + np.arange(30)


@pytest.mark.parametrize(
    ("header", "form", "times"),
    [
        ("Datum;Ora;v", "%d/%m/%Y;%H.%M.%S;", HOURS),
        ("Date;Time;v", "%d.%m.%Y;%H.%M;", HOURS),
        ("When,v", "%d/%m/%Y %H.%M.%S,", HOURS),
        ("Year #day v", "%Y %j ", DAYS),
        ("Year,Julian day,v", "%Y,%j,", DAYS),
        ("Year,Month no.,v", "%Y,%m,", MONTHS),
        ("", "%Y %m ", MONTHS),
        ("", "%Y,%m,%d,", DAYS),
    ],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_times(header, form, times, direction):
    rows = [f"{time:{form}}{k}" for k, time in enumerate(times.astype("M8[s]").tolist())]
    table = read(header, *rows[::direction])
    assert_array_equal(table.times, times)
    assert_array_equal(table.values, np.arange(len(times))[:, None])


def test_numbers_that_look_like_clocks_or_months_stay_numbers():
    laps = read("Date,Time", *(f"{day},12.{10 + k}" for k, day in enumerate(DAYS)))
    assert laps.columns == ["Time"]
    assert_array_equal(laps.times, DAYS)
    assert read(*(f"{2000 + k // 4} {k % 4 + 1} {k}" for k in range(24))).times is None


@pytest.mark.parametrize("header", ["decimal_year;v", "decyear;v", "Time (yr);v", ""])
def test_decimal_years_are_put_in_order(header):
    rows = [f"{2000 + k / 12:.3f};{k}.5" for k in range(30)]
    assert read(header, *rows[::-1]).values[:, 1].tolist() == [k + 0.5 for k in range(30)]


@pytest.mark.parametrize(("name", "start"), [("pressure", 2000), ("time left", 100)])
def test_a_falling_measurement_keeps_its_order(name, start):
    table = read(f"{name},v", *(f"{start - k / 2},{k}" for k in range(30)))
    assert table.column("v").tolist() == list(range(30))


TS = ["# About", "@problemName Waves", "@timeStamps false", "@classLabel true 01 b", "@data"]


def test_a_ts_file_is_a_long_table():
    table = read(*TS, "1,?,3:4,5,6:01", "", "7,8:9:b", time=False)
    assert table.columns == ["sequence", "step", "channel 1", "channel 2"]
    assert_array_equal(
        table.values,
        [[1, 1, 1, 4], [1, 2, np.nan, 5], [1, 3, 3, 6], [2, 1, 7, 9], [2, 2, 8, np.nan]],
    )
    assert table.text["label"].tolist() == ["01"] * 3 + ["b"] * 2


def test_a_ts_file_is_classified_and_so_is_one_without_labels():
    cases = [f"{k},{k % 2}.5,3:1,{-k},2" for k in range(20)]
    labelled = [f"{case}:{'ab'[k % 2]}" for k, case in enumerate(cases)]
    task = rc.data.Classify(read(*TS, *labelled, time=False))
    assert (task.output_names, list(task.input_names)) == (["a", "b"], ["channel 1", "channel 2"])
    new = "\n".join(["@classLabel false", "@data", *cases[:3]]).encode()
    assert list(rc.analysis.predict_file(rc.train(task, steps=1), new).ids) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*TS, "1,2:3,4:a", "1,2:b"], "Line 7 should have 2 channels and a label"),
        ([*TS, "1,2"], "Line 6 should have 1 channel and a label"),
        (TS, "no sequences after @data"),
        (["@timeStamps true", "@data", "(0,1),(1,2):a"], "@timeStamps true is not read"),
        (["@targetLabel true", "@data", "1,2:0.5"], "only classes are read"),
    ],
)
def test_a_ts_file_that_cannot_be_read_says_why(lines, message):
    with pytest.raises(rc.DataError, match=message):
        read(*lines, time=False)
