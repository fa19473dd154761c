"""The `jaxesn` command. JAX is imported only once a command runs, so that help is quick."""

import contextlib
import gc
import io
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

app = typer.Typer(
    help="From a measured series to a tuned echo state network and its forecasts.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Data = Annotated[
    str,
    Argument(metavar="DATA", help="A table with time down the rows, or - for standard input."),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file written by `jaxesn fit`.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a spreadsheet to read.")]
Time = Annotated[
    str | None, Option(metavar="A,B", help="The time column, or those that make up the time.")
]
TimeFormat = Annotated[
    str | None, Option(metavar="FORMAT", help="That of the dates, such as %d/%m/%Y.")
]
Missing = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="More numbers or words that stand for a missing value."),
]
Group = Annotated[
    str | None, Option(metavar="A,B", help="The columns that tell several series apart.")
]
Skip = Annotated[int, Option(min=0, metavar="N", help="Lines to leave out at the top.")]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark: . or ,")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="That of a text file, such as cp1251.")
]
Columns = Annotated[str | None, Option(metavar="A,B", help="Channels, by name or number.")]
Step = Annotated[float | None, Option(help="Time between rows; overrides a time column.")]
KeepOutliers = Annotated[
    bool, Option("--keep-outliers", help="Take codes such as -999, and wild samples, as data.")
]
Trials = Annotated[int | None, Option(min=1, help="Settings to try.  [default: up to 192]")]
Seed = Annotated[int, Option(min=0, max=2**63 - 1, help="The same seed gives the same model.")]


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Folder for the results.")] = Path(
        "jaxesn-demo"
    ),
    trials: Trials = None,
    seed: Seed = 0,
    noise: Annotated[
        float,
        Option(
            min=0, max=1, metavar="SHARE", help="Measurement noise, as a share of the spread of x."
        ),
    ] = 0.0,
) -> None:
    """Learn the Lorenz system from its x coordinate alone, then forecast, draw and verify it."""
    _start_jax()
    from .demo import run

    run(out, trials, seed, noise)


@app.command()
def diagnose(
    data: Data,
    columns: Columns = None,
    dt: Step = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the figures to FILE.json, or draw them in FILE.png."),
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**63 - 1, help="For networks and surrogates.")] = 0,
    keep_outliers: KeepOutliers = False,
    sheet: Sheet = None,
    time: Time = None,
    time_format: TimeFormat = None,
    missing: Missing = None,
    group: Group = None,
    skip: Skip = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Say whether DATA are chaotic, periodic or stochastic, and why."""
    _start_jax()
    from . import commands

    names = None if columns is None else columns.split(",")
    layout = _layout(sheet, time, time_format, missing, group, skip, decimal, encoding)
    commands.diagnose(data, out, names, dt, layout, keep_outliers, seed)


@app.command()
def fit(
    data: Data,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    columns: Columns = None,
    known: Annotated[
        str | None,
        Option(metavar="A,B", help="Channels that are inputs, whose coming values will be given."),
    ] = None,
    parameter: Annotated[
        str | None, Option(metavar="NAME", help="The column that holds a control parameter.")
    ] = None,
    dt: Step = None,
    size: Annotated[int | None, Option(min=1, help="Units in the network.  [default: 300]")] = None,
    trials: Trials = None,
    seed: Seed = 0,
    aim: Annotated[
        str, Option(help="forecast, or exponents: trade reach for negative exponents.")
    ] = "forecast",
    horizon: Annotated[
        int | None, Option(min=1, metavar="N", help="Steps ahead, up to which forecasts matter.")
    ] = None,
    members: Annotated[
        int, Option(min=1, max=1000, help="Save an ensemble of so many networks instead.")
    ] = 1,
    keep_outliers: KeepOutliers = False,
    sheet: Sheet = None,
    time: Time = None,
    time_format: TimeFormat = None,
    missing: Missing = None,
    group: Group = None,
    skip: Skip = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Tune a network on DATA and save it."""
    _start_jax()
    from . import commands

    names = None if columns is None else columns.split(",")
    inputs = [] if known is None else known.split(",")
    layout = _layout(sheet, time, time_format, missing, group, skip, decimal, encoding)
    search = {"size": size, "trials": trials, "aim": aim, "horizon": horizon}
    search["parameters"] = parameter
    commands.fit(data, out, names, inputs, dt, layout, keep_outliers, seed, members, **search)


@app.command()
def bifurcations(
    model: Model,
    first: Annotated[float, Option("--from", help="The lowest value of the parameter.")],
    last: Annotated[float, Option("--to", help="The highest.")],
    values: Annotated[int, Option(min=2, max=10_000, help="How many, evenly spaced.")] = 101,
    channel: Annotated[
        str | None, Option(metavar="NAME", help="That of the diagram.  [default: the first]")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the diagram.")] = None,
) -> None:
    """Follow a MODEL from fit --parameter along it, and say where its attractor is lost."""
    _start_jax()
    from . import commands

    commands.bifurcations(model, first, last, values, channel, out)


@app.command()
def forecast(
    model: Model,
    steps: Annotated[int, Option(min=1, max=10**8, help="Samples to forecast.")],
    recent: Annotated[
        str | None,
        Option("--from", metavar="DATA", help="Go on from these data, not the training data."),
    ] = None,
    known: Annotated[
        str | None,
        Option(metavar="DATA", help="The coming values of the channels that were fitted as known."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write here, not to standard output.")
    ] = None,
    interval: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Add intervals at this level, such as 0.9."),
    ] = None,
    sheet: Sheet = None,
    time: Time = None,
    time_format: TimeFormat = None,
    missing: Missing = None,
    group: Group = None,
    skip: Skip = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Forecast with a saved model, as CSV."""
    _start_jax()
    from . import commands

    layout = _layout(sheet, time, time_format, missing, group, skip, decimal, encoding)
    commands.forecast(model, steps, recent, known, layout, out, interval)


@app.command()
def backtest(
    model: Model,
    data: Data,
    horizon: Annotated[
        int | None, Option(min=1, metavar="N", help="Steps in each forecast; by default the fit's.")
    ] = None,
    start: Annotated[
        int | None, Option(min=1, metavar="ROW", help="The rows before the first forecast.")
    ] = None,
    interval: Annotated[float, Option(metavar="LEVEL", help="That of the intervals.")] = 0.9,
    out: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the error by lead time here.")
    ] = None,
    sheet: Sheet = None,
    time: Time = None,
    time_format: TimeFormat = None,
    missing: Missing = None,
    group: Group = None,
    skip: Skip = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Forecast from many origins in DATA, and score the model beside simple rivals."""
    _start_jax()
    from . import commands

    layout = _layout(sheet, time, time_format, missing, group, skip, decimal, encoding)
    commands.backtest(model, data, layout, out, horizon=horizon, start=start, level=interval)


@app.command()
def denoise(
    model: Model,
    data: Data,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write here, not to standard output.")
    ] = None,
    sheet: Sheet = None,
    time: Time = None,
    time_format: TimeFormat = None,
    missing: Missing = None,
    group: Group = None,
    skip: Skip = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Clean DATA with a saved model and fill its gaps, as CSV with error bars."""
    _start_jax()
    from . import commands

    layout = _layout(sheet, time, time_format, missing, group, skip, decimal, encoding)
    commands.denoise(model, data, layout, out)


@app.command()
def report(
    model: Model,
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="Folder for report.html and report.json.")],
    sheet: Sheet = None,
    time: Time = None,
    time_format: TimeFormat = None,
    missing: Missing = None,
    group: Group = None,
    skip: Skip = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Check against DATA whether a model has learned the dynamics."""
    _start_jax()
    from . import commands

    layout = _layout(sheet, time, time_format, missing, group, skip, decimal, encoding)
    commands.report(model, data, layout, out)


def _layout(
    sheet: str | None,
    time: str | None,
    time_format: str | None,
    missing: list[str] | None,
    group: str | None,
    skip: int,
    decimal: str | None,
    encoding: str | None,
) -> dict[str, Any]:
    """The options of `read_table` that say how a file is laid out."""
    codes = missing or []
    if decimal != ",":  # where it is, a code may hold a comma, and the option is repeated instead
        codes = [code for listed in codes for code in listed.split(",")]
    return {
        "sheet": sheet,
        "time": None if time is None else time.split(","),
        "time_format": time_format,
        "missing": codes,
        "group": None if group is None else group.split(","),
        "skip": skip,
        "decimal": decimal,
        "encoding": encoding,
    }


def _start_jax() -> None:
    gc.disable()  # importing makes many objects and no garbage
    import jax
    import platformdirs

    from .._backend.devices import has_float64
    from . import commands  # noqa: F401

    gc.freeze()
    gc.enable()
    jax.config.update("jax_enable_x64", True)
    if not has_float64():
        jax.config.update("jax_default_device", "cpu")
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    cache = platformdirs.user_cache_path("jaxesn")
    with contextlib.suppress(OSError):  # without a cache, a command only takes longer
        cache.mkdir(parents=True, exist_ok=True)
    if os.access(cache, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).split())}", file=sys.stderr)


def _show_warning(message: object, *_where: Any, **_more: Any) -> None:
    _say("warning", message)


def main() -> None:
    """Run a command. Bad input ends it with one line on standard error."""
    warnings.showwarning = _show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has a narrow code page
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(prog_name="jaxesn", args=sys.argv[1:] or ["--help"], standalone_mode=False))
    except typer.Abort:
        sys.exit(130)
    except typer.TyperException as error:
        _say("error", f"{error.format_message()} See jaxesn --help.")
        sys.exit(2)
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        sys.exit(1)
    except (ValueError, MemoryError) as error:
        _say("error", error)
        sys.exit(1)
