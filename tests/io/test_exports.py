"""The layouts of common instruments and archives, and the options that settle an unclear file."""

import io

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat
from scipy.io.matlab import MatlabOpaque

import jaxesn as jx

pytestmark = pytest.mark.filterwarnings("ignore::jaxesn.BadSampleWarning")
ROWS = np.arange(600)
WAVE = (5 + 4 * np.sin(0.2 * ROWS)).round(3)
OTHER = WAVE[::-1]
HOLED = np.where(ROWS % 97 == 50, np.nan, WAVE)
SALES = (200 * WAVE + 400).round()
DAYS, HOURS = (pd.date_range("2024-01-01", periods=600, freq=step) for step in "Dh")
MONTHS = pd.date_range("1960-01-01", periods=600, freq="MS")
WEEKDAYS = pd.bdate_range("2024-01-01", periods=600)
MINUTES = pd.date_range("2024-01-01", periods=600, freq="10min")
FAST = [f"{4e-6 * (k - 300):.5e}" for k in ROWS]
HOUR, SECOND = 1 / 24, 1 / 86400


def lines(top, *columns, sep=",", end=""):
    cells = (np.resize(np.array(column, object), len(columns[-1])) for column in columns)
    return top + "".join(sep.join(map(str, row)) + f"{end}\n" for row in zip(*cells, strict=True))


def coded(code):
    return [code if np.isnan(value) else value for value in HOLED]


def local(first):
    return pd.date_range(first, periods=600, freq="h", tz="Europe/Berlin").tz_localize(None)


def thousands(mark):
    return [f"{value:,.0f}".replace(",", mark) for value in SALES]


SCOPE = "Model,X1\n\nSample Interval,4e-06,\nProbe,10,10\nVertical Units,V,V\nLabel,,\n"
LOGGER = "Logger\t\nChannels\t2\t\t\nUnit\tVolts\tVolts\t\nX0\t0.0E+0\t0.0E+0\t\n***End***\t\t\t\n"
SIDEBAR = ["Record Length,6e+02", "Interval,4e-06", ",", "Source,CH1", *[","] * 596]
BUOY = "#YY MM DD hh mm WSPD WVHT\n#yr mo dy hr mn m/s m\n"
CALENDAR = "Year,Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec,Annual\n"
ONE = {"v": WAVE}
# The content, the channels that it holds, and its unit and step.
EXPORTS = {
    "points for thousands": (
        lines("Datum;v\n", DAYS.strftime("%d.%m.%Y"), thousands("."), sep=";"),
        {"v": SALES},
        ("day", 1),
    ),
    "commas for thousands": (
        lines("date\tv\n", DAYS.date, thousands(","), sep="\t"),
        {"v": SALES},
        ("day", 1),
    ),
    "a code": (lines("date,v\n", DAYS.date, coded(-999)), {"v": HOLED}, ("day", 1)),
    "a code and a decimal date": (
        lines(
            "# Missing: -99.99\nyear,month,decimal date,v\n",
            *(MONTHS.year, MONTHS.month, (1960 + (ROWS + 0.5) / 12).round(4), coded(-99.99)),
        ),
        {"v": HOLED},
        ("month", 1),
    ),
    "yyyymm": (lines("Date,v\n", MONTHS.strftime("%Y%m"), WAVE), ONE, ("month", 1)),
    "yymmdd": (lines("Date,v\n", DAYS.strftime("%y%m%d"), WAVE), ONE, ("day", 1)),
    "yyyymmddhh": (lines("date,v\n", HOURS.strftime("%Y%m%d%H"), WAVE), ONE, ("day", HOUR)),
    "quarters": (
        lines("period,v\n", pd.period_range("1900", periods=600, freq="Q"), WAVE),
        ONE,
        ("month", 3),
    ),
    "a station number": (
        lines(
            "STATIONS_ID;WANN;v;eor\n", [44], HOURS.strftime("%Y%m%d%H"), WAVE, sep=";", end=";eor"
        ),
        ONE,
        ("day", HOUR),
    ),
    "short names for the parts of a date": (
        lines(BUOY, MINUTES.strftime("%Y %m %d %H %M"), OTHER, coded("99.00"), sep=" "),
        {"WSPD": OTHER, "WVHT": HOLED},
        ("day", HOUR / 6),
    ),
    "a header block": (
        lines(
            "-BEGIN-\nMissing: -999\n-END-\nYEAR,MO,DY,v\n", DAYS.year, DAYS.month, DAYS.day, WAVE
        ),
        ONE,
        ("day", 1),
    ),
    "day of the year": (lines("YEAR,DOY,v\n", DAYS.year, DAYS.day_of_year, WAVE), ONE, ("day", 1)),
    "date and hour": (lines("date,hour,v\n", HOURS.date, HOURS.hour + 1, WAVE), ONE, ("day", HOUR)),
    "rain in mm and a heart rate": (
        lines("date,mm,HR\n", DAYS.date, ROWS % 9 + 1, ROWS % 7),
        {"mm": ROWS % 9 + 1, "HR": ROWS % 7},
        ("day", 1),
    ),
    "rain in mm after the hour": (
        lines("date,hour,mm\n", HOURS.date, HOURS.hour, ROWS % 9),
        {"mm": ROWS % 9},
        ("day", HOUR),
    ),
    "a counter among the channels": (
        lines("t,v,n,weekday\n", ROWS / 2, WAVE, ROWS + 7, ROWS % 7),
        ONE,
        ("number", 0.5),
    ),
    "autumn's repeated hour": (lines("time,v\n", local("2024-10-15"), WAVE), ONE, ("day", HOUR)),
    "spring's skipped hour": (lines("time,v\n", local("2024-03-15"), WAVE), ONE, ("day", HOUR)),
    "business days": (lines("Date,v\n", WEEKDAYS.date, WAVE), ONE, ("business day", 1)),
    "dots for holidays": (
        lines("DATE,v\n", WEEKDAYS.date, coded(".")),
        {"v": HOLED},
        ("business day", 1),
    ),
    **{
        f"times rounded from {rate} Hz": (
            lines("time,v\n", [f"{k / rate:.3f}" for k in ROWS], WAVE),
            ONE,
            ("number", 1 / rate),
        )
        for rate in (800, 360, 128, 960, 2500)
    },
    "whole seconds that drift": (
        lines("timestamp,v\n", DAYS[0] + pd.to_timedelta((2.02 * ROWS).round(), "s"), WAVE),
        ONE,
        ("day", 2.02 * SECOND),
    ),
    "a clock past midnight": (
        lines("time,v\n", MINUTES.strftime("%H:%M"), WAVE),
        ONE,
        ("day", HOUR / 6),
    ),
    "a row for each year": (
        lines(CALENDAR, np.arange(1960, 2010), *WAVE.reshape(50, 12).T, WAVE[:50]),
        {"value": WAVE},
        ("month", 1),
    ),
    "a preamble as wide as the data": (
        lines(SCOPE + "TIME,CH1,CH2\n", FAST, WAVE, OTHER),
        {"CH1": WAVE, "CH2": OTHER},
        ("number", 4e-6),
    ),
    "a preamble of pairs": (
        lines("Station,Kingston\nUnits,m3/s\ndate,v\n", DAYS.date, WAVE),
        ONE,
        ("day", 1),
    ),
    "a row of units": (
        lines("X,CH1,CH2,\nSecond,Volt,Volt,\n", FAST, WAVE, OTHER, end=","),
        {"CH1": WAVE, "CH2": OTHER},
        ("number", 4e-6),
    ),
    "a name without a column": (
        lines(LOGGER + "X_Value\ta\tb\tComment\n", ROWS / 1000, WAVE, OTHER, sep="\t"),
        {"a": WAVE, "b": OTHER},
        ("number", 0.001),
    ),
    "settings beside the data": (
        lines("", SIDEBAR, [""], FAST, WAVE, end=","),
        {"5": WAVE},
        ("number", 4e-6),
    ),
    "Windows's code page": (
        lines("Zeit;Temperatur °C;Höhe\n", ROWS, WAVE, OTHER, sep=";").encode("cp1252"),
        {"Temperatur °C": WAVE, "Höhe": OTHER},
        ("number", 1),
    ),
    "a code among three decimals": (
        lines("t\tv\n", ROWS, [f"{x:.3f}" if x == x else -999 for x in HOLED], sep="\t"),
        {"v": HOLED},
        ("number", 1),
    ),
    "units that no list has": (lines("Time,v\n,furlong\n", ROWS, WAVE), ONE, ("number", 1)),
    "fields under foreign names": (
        lines("año,mes,v\n", MONTHS.year, MONTHS.month, WAVE),
        ONE,
        ("month", 1),
    ),
    "year and period": (
        lines("year,period,v\n", MONTHS.year, MONTHS.strftime("M%m"), WAVE),
        ONE,
        ("month", 1),
    ),
    "day and hour": (lines("day,hour,v\n", ROWS // 24, ROWS % 24, WAVE), ONE, ("number", HOUR)),
    "names of months, newest first": (
        lines("Month,v\n", MONTHS.strftime("%b %Y")[::-1], OTHER),
        ONE,
        ("month", 1),
    ),
    "hours up to 24:00": (
        lines("date,time,v\n", HOURS.date, [f"{hour + 1:02}:00" for hour in HOURS.hour], WAVE),
        ONE,
        ("day", HOUR),
    ),
    "a time and a step": (
        lines("time,step,v\n", ROWS / 100, 10 * ROWS, WAVE),
        ONE,
        ("number", 0.01),
    ),
    "a ramp and a run that are measured": (
        lines("date,dose,run\n", DAYS.date, ROWS / 2, SALES.astype(int)),
        {"dose": ROWS / 2, "run": SALES},
        ("day", 1),
    ),
    "a footer": (lines("t,v\n", ROWS, WAVE) + "Mean,5.0\nSource: none\n", ONE, ("number", 1)),
    "whole numbers only": (
        lines("year,v\n", 1400 + ROWS, SALES.astype(int)),
        {"v": SALES},
        ("number", 1),
    ),
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_an_export_reads_right_with_no_options(read, kind):
    content, channels, (unit, step) = EXPORTS[kind]
    table = read(content)
    assert table.names == tuple(channels)
    assert np.array_equal(table.values.T, list(channels.values()), equal_nan=True)
    assert (table.timeline.unit, table.timeline.step) == (unit, pytest.approx(step, rel=1e-9))


def test_an_hour_that_is_missing_on_another_sunday_is_a_gap(read):
    hours = pd.date_range("2021-04-01", periods=600, freq="h")
    kept = hours != "2021-04-11 02:00"
    assert read(lines("time,v\n", hours[kept], WAVE[kept])).gaps == 1


def test_business_days_go_on_over_the_weekend(read):
    table = read(EXPORTS["business days"][0])
    assert table.timeline.following(2) == ["2026-04-20", "2026-04-21"]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        (lines("run,time,v\n", ROWS // 300 + 1, (ROWS % 300 / 10).round(1), WAVE), "12"),
        (lines("country,year,v\n", np.repeat([*"ABC"], 200), 1800 + ROWS % 200, WAVE), "ABC"),
        (lines("trial,v\n", ROWS // 200, WAVE), "012"),
        (
            lines("date,city,v\n", DAYS.date[ROWS // 2], ["A", "B"], WAVE.reshape(2, -1).T.ravel()),
            "AB",
        ),
        (lines("t,n,v\n", ROWS // 2, [7, 3], WAVE.reshape(2, -1).T.ravel()), "73"),
    ],
    ids=["stacked", "by year", "without times", "interleaved", "numbered"],
)
def test_an_id_column_splits_series(read, content, labels):
    tables = read(content)
    assert ([table.group[1] for table in tables], tables.names) == (list(labels), ("v",))
    assert np.array_equal(tables.values, WAVE.reshape(len(labels), -1, 1))
    with pytest.raises(jx.DataError, match=f"{len(labels)} series"):
        np.asarray(tables)


@pytest.mark.parametrize("step", [1, 1 / 360])
def test_rows_that_are_really_missing_are_gaps_however_the_times_are_rounded(read, step):
    kept = ~np.isnan(HOLED)
    table = read(lines("time,v\n", (step * ROWS[kept]).round(3), WAVE[kept]))
    assert np.array_equal(table.values[:, 0], HOLED, equal_nan=True)
    assert table.timeline.step == pytest.approx(step)


OFFICE = pd.date_range("2024-01-01", periods=1800, freq="h")
OFFICE = OFFICE[OFFICE.hour < 8]
# The content, the flag that its refusal names, the options that settle it, and the values.
UNCLEAR = {
    "points": (
        lines("Datum;v\n", DAYS.strftime("%d.%m.%Y"), [f"{x:.3f}" for x in WAVE], sep=";"),
        "--decimal",
        {"decimal": ","},
        (1000 * WAVE).round(),
    ),
    "commas": (
        lines("v\tw\n", [f"{x:.3f}".replace(".", ",") for x in WAVE], ROWS % 5, sep="\t"),
        "--decimal",
        {"decimal": ",", "columns": "v"},
        WAVE,
    ),
    "one column or two": ("1,5\n2,25\n0,5\n", "--decimal", {"decimal": ","}, [1.5, 2.25, 0.5]),
    "a word for a gap": (lines("v\n", coded("err")), "--missing", {"missing": "err"}, HOLED),
    "day or month": (
        lines("date,v\n", [f"0{k}/01/2024" for k in range(1, 6)], WAVE[:5]),
        "--time-format",
        {"time_format": "%m/%d/%Y"},
        WAVE[:5],
    ),
    "hours and minutes as one number": (
        lines("time,v\n", (100 * (ROWS // 60) + ROWS % 60), WAVE),
        "--time-format",
        {"time_format": "%H%M", "time": "time"},
        None,
    ),
    "nights that are missing": (lines("time,v\n", OFFICE, WAVE), "--time", {"time": "time"}, None),
    "two ids": (
        lines(
            "a,b,t,v\n",
            np.repeat([*"xy"], 300),
            np.where(ROWS % 300 == ROWS, ROWS % 2, 1 - ROWS % 2),
            ROWS % 300,
            WAVE,
        ),
        "--group",
        {"group": "a", "columns": "v"},
        WAVE,
    ),
    "an unknown form of date": (
        lines("date,v\n", DAYS.strftime("%Y_%j"), WAVE),
        "--time-format",
        {"time_format": "%Y_%j"},
        WAVE,
    ),
    "times that all come twice": (lines("time,v\n", ROWS // 2, WAVE), "--dt", {"dt": 1}, WAVE),
    "a long preamble": ("a note\n" * 520 + lines("v\n", WAVE), "--skip", {"skip": 520}, WAVE),
}


@pytest.mark.parametrize("kind", UNCLEAR)
def test_an_unclear_file_is_refused_with_the_flag_that_settles_it(read, kind):
    content, flag, options, expected = UNCLEAR[kind]
    with pytest.raises(jx.DataError, match=flag):
        read(content)
    values = np.concatenate([table.values[:, 0] for table in read(content, **options).series])
    if expected is None:
        values, expected = values[~np.isnan(values)], WAVE
    assert np.array_equal(values, expected, equal_nan=True)


def test_options_for_what_no_rule_could_know(read):
    assert read(lines("уровень\n", WAVE).encode("cp1251"), encoding="cp1251").names == ("уровень",)
    assert read(lines("v\n", coded(3.14159)), missing=[3.14159]).gaps == 6
    apart = lines("v,d,h\n", WAVE, HOURS.strftime("%Y_%m_%d"), HOURS.strftime("%Hh"))
    table = read(apart, time=["d", "h"], time_format="%Y_%m_%d %Hh")
    assert (table.names, table.timeline.following(1)) == (("v",), ["2024-01-26"])


def test_dt_still_turns_newest_first_rows_round(read):
    uneven = np.cumsum(np.random.default_rng(0).uniform(0.1, 2, 600))
    for times in (DAYS.date, uneven):
        assert np.array_equal(read(lines("time,v\n", times[::-1], OTHER), dt=2).values[:, 0], WAVE)


def test_an_archive_may_hold_settings_too(read):
    np.savez(file := io.BytesIO(), x=WAVE, settings={"gain": 2})
    assert np.array_equal(read(file.getvalue()).values[:, 0], WAVE)


@pytest.mark.parametrize("clock_only", [False, True])
def test_a_spreadsheets_times_at_a_tenth_of_a_second(read, clock_only):
    times = pd.date_range("2024-01-01 10:00", periods=600, freq="100ms")
    book = openpyxl.Workbook()
    for row in [("time", "v"), *zip(times.time if clock_only else times, WAVE, strict=True)]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    table = read(file.getvalue())
    assert_allclose(table.values[:, 0], WAVE)
    assert table.timeline.step == pytest.approx(0.1 * SECOND)


def test_the_insides_of_matlab_objects_are_no_data(read, monkeypatch):
    pointers = np.array([3707764736, 2, 1, 1, 1, 1], np.uint32)
    with h5py.File(file := io.BytesIO(), "w", userblock_size=512) as tree:
        tree["#refs#/a"], tree["T"] = WAVE[None], pointers[None]
        tree["T"].attrs.update(MATLAB_class=np.bytes_("table"), MATLAB_object_decode=3)
    header = b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM"
    with pytest.raises(jx.DataError, match="writetable"):
        read(header + file.getvalue()[len(header) :])

    savemat(file := io.BytesIO(), {"x": WAVE})
    opaque = MatlabOpaque(np.array([(pointers,)], [("arr", "u4", 6)]))
    hidden = {"__function_workspace__": np.arange(9000, dtype=np.uint8), "None": opaque}
    monkeypatch.setattr("scipy.io.loadmat", lambda *_, **__: hidden | {"x": WAVE})
    assert np.array_equal(read(file.getvalue()).values[:, 0], WAVE)
    monkeypatch.setattr("scipy.io.loadmat", lambda *_, **__: hidden)
    with pytest.raises(jx.DataError, match="writetable"):
        read(file.getvalue())
