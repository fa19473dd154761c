import io
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import jaxesn as jx
from jaxesn.io import Timeline, read_table, write_table

VALUES = np.random.default_rng(0).normal(size=(30, 2)).round(5)
FRAME = pd.DataFrame({"time": 0.25 * np.arange(30), "débit": VALUES[:, 0], "b": VALUES[:, 1]})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")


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
    assert np.array_equal(read_table(path, ["A", "2"], keep_outliers=True).values, frame)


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
        ("date,a\n2024-01-01,1\nn.d.,2\n2024-01-03,5\n2024-01-04,2\n", "Line 3 has 'n.d.'"),
        ("date\n20240101\n20240102\n20240103\n", "no column of numbers besides the time"),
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


def written(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def workbook(file, **sheets):
    with pd.ExcelWriter(file, engine="openpyxl") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, startrow=2, startcol=1, index=False)
            writer.sheets[name]["B1"] = "Run 7"


def matlab_hdf5(file, **arrays):
    with h5py.File(file, "w", userblock_size=512) as tree:
        for name, array in arrays.items():
            tree[name] = np.atleast_2d(array).T
    file.seek(0)
    file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


ARRAYS = {"t": FRAME["time"].to_numpy(), "a": VALUES[:, 0], "b": VALUES[:, 1]}
BINARY = {
    "npz": lambda: written(np.savez, **ARRAYS, gain=3.0, labels=["a", "b"]),
    "npz matrix": lambda: written(np.savez_compressed, X=VALUES.T, time=ARRAYS["t"]),
    "mat": lambda: written(savemat, ARRAYS | {"note": "run 7"}),
    "mat struct": lambda: written(savemat, {"run": {"y": VALUES, "time": ARRAYS["t"]}}),
    "mat matrix": lambda: written(savemat, {"data": FRAME.to_numpy()}),
    "mat 7.3": lambda: written(matlab_hdf5, **ARRAYS),
    "parquet": lambda: written(FRAME.astype({"b": "Float64"}).to_parquet),
    "parquet index": lambda: written(FRAME.set_index("time").to_parquet),
    "xlsx": lambda: written(workbook, notes=FRAME[:0], data=FRAME),
}


@pytest.mark.parametrize("kind", BINARY)
def test_binary_files_read_whole_or_not_at_all(read, kind):
    table = read(content := BINARY[kind]())
    assert np.array_equal(table.values, VALUES)
    assert table.timeline.following(1) == ["7.5"]
    with pytest.raises(jx.DataError, match="cannot be read"):
        read(content[: len(content) * 3 // 4])


def test_a_choice_of_sheets_or_arrays_is_left_to_the_user(read):
    book = written(workbook, first=FRAME.assign(b=1.5), second=FRAME)
    with pytest.raises(jx.DataError, match="first, second each hold a table"):
        read(book)
    assert np.array_equal(read(book, sheet="Second").values, VALUES)
    arrays = written(np.savez, train=VALUES[:20], test=VALUES[20:])
    with pytest.raises(jx.DataError, match="differ in length"):
        read(arrays)
    assert np.array_equal(read(arrays, columns=["test"]).values, VALUES[20:])
    with pytest.raises(jx.DataError, match="pickle"):
        read(written(np.savez, x=np.array([{}, {}])))


def test_a_missing_reader_is_named(read, monkeypatch):
    content = BINARY["parquet"]()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(jx.DataError, match=r"jaxesn\[files\]"):
        read(content)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(BINARY["mat"]())))
    assert np.array_equal(read_table("-").values, VALUES)


def test_dates_of_every_source_continue(read):
    months = pd.date_range("2020-01-01", periods=30, freq="MS")
    frame = FRAME.assign(time=months)
    apart = FRAME.drop(columns="time").assign(Year=months.year, Month=months.month)
    tables = [
        read(written(workbook, data=frame)),
        read(written(frame.set_index("time").to_parquet)),
        read(apart.to_csv(index=False)),
        read_table(frame.set_index("time")),
    ]
    for table in tables:
        assert np.array_equal(table.values, VALUES)
        assert table.timeline.following(1) == ["2022-07-01"]


@pytest.mark.parametrize(
    ("frequency", "following"),
    [("h", "2021-03-29 07:00:00+02:00"), ("D", "2021-04-27 00:00:00+02:00")],
)
def test_times_keep_their_zone_across_summer_time(read, frequency, following):
    times = pd.date_range("2021-03-28", periods=30, freq=frequency, tz="Europe/Berlin")
    table = read(FRAME.assign(time=times).to_csv(index=False))
    assert (table.gaps, table.timeline.following(1)) == (0, [following])


def test_the_summary_says_what_was_used(read):
    table = read(FRAME.drop(index=4).assign(site="A").to_csv(index=False), columns=["B"])
    assert (
        str(table) == "30 samples of b; dt 0.25 from column time; 1 missing; not used: débit, site"
    )


@given(
    layout=st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), ("|", ".")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Pump log\n", "Logger 12, exported 2024-01-31\n\n"]),
    flags=st.fixed_dictionaries({"index": st.booleans(), "quoting": st.sampled_from([0, 1])}),
    gaps=st.sets(st.integers(0, 29), max_size=4),
)
def test_any_mix_of_habits_reads_the_same(
    tmp_path_factory, layout, encoding, ending, title, flags, gaps
):
    frame = FRAME.copy()
    frame.loc[list(gaps), "b"] = np.nan
    text = title + frame.to_csv(sep=layout[0], decimal=layout[1], lineterminator="\n", **flags)
    path = tmp_path_factory.mktemp("table") / "data.csv"
    path.write_bytes(text.replace("\n", ending).encode(encoding))
    table = read_table(path)
    assert np.array_equal(table.values, frame.iloc[:, 1:], equal_nan=True)
    assert (table.names, table.timeline.step) == (("débit", "b"), 0.25)


@pytest.mark.parametrize("mark", [" ", "\xa0", "'"])
def test_grouped_thousands_and_a_row_of_totals(read, mark):
    rows = [f"2024-01-0{k};{k**2}{mark}250,5;-1{mark}000{mark}00{k % 3}" for k in range(1, 6)]
    table = read("\n".join(["date;a;b", *rows, "Total;16252,5;-5000015"]).encode("utf-8-sig"))
    assert table.values.tolist() == [[1000 * k**2 + 250.5, -(10**6) - k % 3] for k in range(1, 6)]
    assert table.timeline.following(1) == ["2024-01-06"]
