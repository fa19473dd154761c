import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxesn as jx
from jaxesn.io import Timeline, read_table, write_table

VALUES = np.random.default_rng(0).normal(size=(30, 2)).round(5)
FRAME = pd.DataFrame({"time": 0.25 * np.arange(30), "débit": VALUES[:, 0], "b": VALUES[:, 1]})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n") + ",,,\n",
        "Run 7, second try\n\n" + CLEAN,
        "# " + CLEAN.replace(",", "   "),
        FRAME.to_csv(),
        FRAME.to_csv(index=False, sep=";", decimal=","),
        FRAME.to_csv(index=False, decimal=",", quoting=1),
        FRAME[::-1].to_csv(index=False),
        FRAME[["débit", "b", "time"]].assign(site="A").to_csv(index=False),
    ],
    ids=range(13),
)
def test_files_as_people_save_them(read, content):
    table = read(content)
    assert np.array_equal(table.values, VALUES)
    assert (table.names, table.timeline) == (("débit", "b"), Timeline("time", "number", 7.25, 0.25))


@given(
    values=st.lists(
        st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=2, max_size=9
    ),
    layout=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), (" ", ".")]),
)
def test_numbers_come_back_exactly(tmp_path_factory, values, layout):
    path = tmp_path_factory.mktemp("table") / "data.csv"
    frame = pd.DataFrame([(0.5, 0.25), *values], columns=["a", "b"])
    frame.to_csv(path, index=False, sep=layout[0], decimal=layout[1])
    assert np.array_equal(read_table(path, ["A", "2"]).values, frame)


@pytest.mark.parametrize("save", [np.save, np.savetxt])
@pytest.mark.parametrize("values", [VALUES, VALUES[:, 0]])
def test_arrays_without_names(read, save, values):
    save(file := io.BytesIO(), values)
    table = read(file.getvalue(), dt=0.5)
    assert np.array_equal(table.values, values.reshape(30, -1))
    assert table.timeline.following(1) == ["15"]


@pytest.mark.parametrize(
    ("frequency", "form", "following"),
    [
        ("7D", "%Y%m%d", "2020-07-29"),
        ("D", "%d/%m/%Y", "2020-01-31"),
        ("D", "%m/%d/%y", "2020-01-31"),
        ("MS", "%d.%m.%Y", "2022-07-01"),
        ("ME", "%Y-%m-%d", "2022-07-31"),
        ("h", "%Y-%m-%d %H:%M", "2020-01-02 06:00:00"),
    ],
)
def test_dates_continue_and_missing_rows_become_gaps(read, frequency, form, following):
    dates = pd.date_range("2020-01-01", periods=30, freq=frequency).strftime(form)
    table = read(FRAME.assign(time=dates).drop(index=4).to_csv(index=False))
    assert table.timeline.following(1) == [following]
    assert np.array_equal(
        table.values, np.where(np.arange(30)[:, None] == 4, np.nan, VALUES), equal_nan=True
    )


def test_empty_cells_are_gaps(read):
    expected = [[1.5, 2], [np.nan, np.nan], [np.nan, 3], [0.5, np.nan]]
    assert np.array_equal(read("a,b\n1.5,2\n,\nNaN,3\n0.5,\n").values, expected, equal_nan=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "No column of numbers"),
        ("a,b\n1.5,2\n2.5,x7\n0.5,1\n3,2\n", "Line 3 has 'x7'"),
        ("a,b\n1.5,x7\n2.5,2\n0.5,1\n3,2\n", "Line 2 has 'x7'"),
        ("a,b\n1.5,2\n2.5,inf\n0.5,1\n", "Line 3 of column 'b' is infinite"),
        ("a,b\n1.5,2\n2.5,1,7\n0.5,1\n3,2\n", "differ in length"),
        ("time,a\n0,1.5\n1,2\n1,3\n2,5\n", "Line 4: the time 1 is repeated"),
        ("time,a\n0,1.5\n1,2\n2.5,3\n3.5,5\n4.5,1\n", "Line 4.*even spacing"),
        ("1,5\n2,25\n0,5\n", "decimal comma"),
        ("a\n1\n2\n\n3\n4\n", "Line 4 is blank"),
        ("1.5,2.5,3.5,1\n4.5,2.5,1.5,1\n", "Transpose"),
    ],
)
def test_unclear_files_are_refused_with_the_cause(read, content, message):
    with pytest.raises(jx.DataError, match=message):
        read(content)


def test_names_stay_text_in_a_spreadsheet():
    write_table(
        file := io.StringIO(), np.array([[0.1, -2.0]]), ["=A1+1", "a,b"], Timeline.counting(3, 0.1)
    )
    assert file.getvalue() == 'time,\'=A1+1,"a,b"\n0.3,0.1,-2.0\n'
