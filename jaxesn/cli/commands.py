"""What the commands do, but for `jaxesn demo`."""

import contextlib
import dataclasses
import io
import json
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .. import estimation, models, search
from ..atomic import replacing, require_writable
from ..checks import as_setting
from ..errors import BadSampleWarning, DataError
from ..io import Table, Tables, read_table, write_table
from ..models import Ensemble
from ..models.forecaster import Forecaster
from .saved import Layout, Origin, Saved, save_for_table

_PICTURES = (".png", ".svg", ".pdf")


def diagnose(
    data: str,
    out: Path | None,
    columns: list[str] | None,
    dt: float | None,
    layout: Layout,
    keep_outliers: bool,
    seed: int,
) -> None:
    from .. import diagnosis

    if out is not None:
        check_output(out, data)
        _require_ending(out, (".json", *_PICTURES))
    table = _described(data, columns, dt, layout, keep_outliers)
    found = diagnosis.diagnose(table, key=jax.random.key(seed), keep_outliers=True)
    print(found)
    if out is None:
        return
    if out.suffix.lower() != ".json":
        from ..report import figures

        _write_picture(figures.of_diagnosis(found), out)
        return
    with replacing(out) as file:
        file.write(json.dumps(found.as_dict(), indent=1, allow_nan=False).encode())
    print(f"Wrote {out}")


def _described(
    data: str, columns: list[str] | None, dt: float | None, layout: Layout, keep_outliers: bool
) -> Table | Tables:
    """Read a file, and say what it holds."""
    if dt is not None:
        as_setting(dt, "--dt", float, above=True)
    with warnings.catch_warnings(action="ignore", category=BadSampleWarning):  # it is printed next
        table = read_table(data, columns, dt, keep_outliers=keep_outliers, **layout)
    print(table, flush=True)
    return table


def _require_ending(out: Path, endings: tuple[str, ...]) -> None:
    if out.suffix.lower() not in endings:
        raise DataError(
            f"--out {out} is of no kind that is written here, so end it with {', '.join(endings)}."
        )


def fit(
    data: str,
    out: Path,
    columns: list[str] | None,
    known: list[str],
    dt: float | None,
    layout: Layout,
    keep_outliers: bool,
    seed: int,
    members: int,
    **options: Any,
) -> None:
    check_output(out, data)
    table = _described(data, columns, dt, layout, keep_outliers)
    key, inputs = jax.random.key(seed), [_channel(name, table) for name in known]
    parameter = options["parameters"]
    if parameter is not None and members > 1:
        raise DataError("Give --parameter or --members, not both.")
    if parameter is not None:
        table = _with_column(table, parameter)
        options["parameters"] = table.names[_channel(parameter, table, "--parameter")]
    # The reader has left no outliers.
    found = search.autofit(table, known=inputs, key=key, keep_outliers=True, **options)
    model, state = (
        search.ensemble(found.model, table, members, key=key)
        if members > 1
        else (found.model, found.state)
    )
    if isinstance(table, Tables):
        state = _synchronize(model, table)
    save_for_table(out, model, state, table, layout["missing"])
    unit = "" if table.timeline.unit == "number" else f"\nA time unit is one {table.timeline.unit}."
    print(f"{found}{unit}\nSaved {out}")


def _with_column(table: Table | Tables, name: str) -> Table | Tables:
    """If the column of this name tells several series apart, it is made a channel of each too."""
    group = table.series[0].group
    if group is None or group[0].casefold() != name.strip().casefold():
        return table

    def widened(own: Table) -> Table:
        assert own.group is not None
        try:
            value = float(own.group[1])
        except ValueError:
            raise DataError(
                f"--parameter {name} holds {own.group[1]}, which is no number."
            ) from None
        values = np.column_stack([own.values, np.full(len(own.values), value)])
        return dataclasses.replace(own, values=values, names=(*own.names, own.group[0]))

    return Tables(list(map(widened, table.series)))


def _channel(name: str, table: Table | Tables, flag: str = "--known") -> int:
    """The index of the channel with this name, in any case."""
    for names in (table.names, [own.casefold() for own in table.names]):
        for wanted in (name.strip(), name.strip().casefold()):
            if wanted in names:
                return names.index(wanted)
    raise DataError(f"{flag} {name} is none of the channels, which are {', '.join(table.names)}.")


def _synchronize(model: Forecaster | Ensemble, values: Any) -> Any:
    if isinstance(model, Ensemble):
        return model.synchronize(values)
    return models.synchronize(model, values)


def bifurcations(
    path: Path, first: float, last: float, count: int, channel: str | None, out: Path | None
) -> None:
    from .. import analysis

    if out is not None:
        check_output(out, path)
        _require_ending(out, _PICTURES)
    model = Saved.open(path).leader
    if model.variation is None:
        raise DataError(f"{path} has no control parameter. Fit it with --parameter.")
    found = analysis.bifurcations(model, np.linspace(first, last, count), channel=channel or 0)
    print(found)
    if out is not None:
        from matplotlib.figure import Figure

        from .. import plot

        figure = Figure(figsize=(9, 6), layout="constrained")
        plot.bifurcations(found, axes=figure.subplots(2, sharex=True, height_ratios=(3, 1)))
        _write_picture(figure, out)


def _write_picture(figure: Any, out: Path) -> None:
    with replacing(out) as file:
        figure.savefig(file, format=out.suffix[1:].lower())
    print(f"Wrote {out}")


def forecast(
    path: Path,
    steps: int,
    recent: str | None,
    known: str | None,
    layout: Layout,
    out: Path | None,
    level: float | None,
) -> None:
    if out is not None:
        check_output(out, path, recent, known)
    saved = Saved.open(path)
    if level is not None and saved.whole is saved.leader and saved.leader.calibration is None:
        raise DataError(f"{path} holds no held-out errors to make intervals from. Fit it again.")
    names = saved.names or [str(k + 1) for k in range(saved.leader.channels)]
    origins = saved.origins
    if recent is not None:
        data = saved.read(recent, layout)
        print(data, file=sys.stderr)
        origins = [
            Origin(_synchronize(saved.whole, x.values), x.timeline, bool(x.time_column), x.group)
            for x in data.series
        ]
    if not origins:
        raise DataError(f"{path} holds several states. Give the data to go on from with --from.")
    wanted = [names[index] for index in saved.leader.known]
    if known is None and wanted:
        raise DataError(f"Give the coming values of {', '.join(wanted)} with --known DATA.")
    if known is not None and not wanted:
        raise DataError("This model has no known inputs. Name them with fit --known.")
    plans = None if known is None else saved.read(known, layout, wanted)

    forecasts = []
    for origin in origins:
        inputs = None
        if plans is not None:
            coming = _coming_inputs(plans, str(known), origin, steps)
            inputs = dict(zip(saved.leader.known, coming.T, strict=True))
        forecasts.append(_values(saved.whole, origin.state, steps, inputs, level))
    if level is not None:
        names = [*names, *(f"{name}_{end}" for name in names for end in ("lower", "upper"))]
    with _text_file(out) as file:
        for index, (origin, values) in enumerate(zip(origins, forecasts, strict=True)):
            write_table(file, values, names, origin.timeline, origin.group, header=index == 0)


def _values(
    model: Forecaster | Ensemble, state: Any, steps: int, inputs: Any, level: float | None
) -> np.ndarray:
    """The forecast of each channel, followed by the ends of its interval if a level is given."""
    band: Any
    if isinstance(model, Ensemble):
        band = model.forecast(state, steps, 0.9 if level is None else level, known=inputs)[0]
    elif level is None:
        return np.asarray(models.forecast(model, state, steps, known=inputs)[0])
    else:
        band = models.intervals(model, state, steps, level, known=inputs)
    if level is None:
        return np.asarray(band.values)
    return np.c_[band.values, np.stack([band.lower, band.upper], axis=-1).reshape(steps, -1)]


@contextlib.contextmanager
def _text_file(out: Path | None) -> Iterator[Any]:
    if out is None:
        yield sys.stdout
        return
    with replacing(out) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        yield text
        text.detach()


def _coming_inputs(plans: Table | Tables, data: str, origin: Origin, steps: int) -> np.ndarray:
    """The values of the known channels: those dated just after the origin, if both have times, and
    else the first rows. A file of several series must have one with the origin's label."""
    label = origin.group and origin.group[1]
    own = [table for table in plans.series if table.group is None or table.group[1] == label]
    if not own:
        raise DataError(f"{data} holds several series, and none for {label or 'this forecast'}.")
    (table,), before = own, origin.timeline
    coming = table.values
    if origin.timed and table.time_column is not None:
        if (table.timeline.unit == "number") != (before.unit == "number"):
            raise DataError(f"Only one of {data} and the data before it has dates.")
        ahead = dataclasses.replace(before, last=table.timeline.last).steps_after(before)
        if round(ahead) > len(coming) or abs(ahead - round(ahead)) > 0.1:
            raise DataError(f"{data} has no row for {before.following(1)[0]}, the first step.")
        coming = coming[len(coming) - max(round(ahead), 0) :]
    if len(coming) < steps:
        raise DataError(f"{data} has inputs for {len(coming)} steps, and --steps is {steps}.")
    if np.isnan(coming[:steps]).any():
        step, place = np.argwhere(np.isnan(coming))[0]
        raise DataError(f"{data} has no value of {table.names[place]} for step {step + 1}.")
    return coming[:steps]


def backtest(path: Path, data: str, layout: Layout, out: Path | None, **options: Any) -> None:
    if out is not None:
        check_output(out, path, data)
        _require_ending(out, _PICTURES)
    saved = Saved.open(path)
    if isinstance(saved.whole, Ensemble):
        raise DataError(f"{path} holds an ensemble. A backtest takes a fit without --members.")
    result = search.backtest(saved.leader, _longest(saved, data, layout).values, **options)
    print(result)
    if out is not None:
        from matplotlib.figure import Figure

        from .. import plot

        figure = Figure(layout="constrained")
        plot.backtest(result, ax=figure.subplots())
        _write_picture(figure, out)


def _longest(saved: Saved, data: str, layout: Layout) -> Table:
    """The model's channels of the longest series in a file, which is described."""
    found = saved.read(data, layout)
    table = max(found.series, key=lambda own: len(own.values))
    print(found, flush=True)
    if table.group is not None:
        print(f"What follows is on the longest series, {' '.join(table.group)}.", flush=True)
    return table


def denoise(path: Path, data: str, layout: Layout, out: Path | None) -> None:
    if out is not None:
        check_output(out, path, data)
    saved = Saved.open(path)
    model, found = saved.leader, saved.read(data, layout)
    print(found, file=sys.stderr)
    coordinates = model.dynamics.dimension if isinstance(model, estimation.StateSpace) else 0
    hidden, names = range(model.channels, coordinates), saved.names or list(found.names)
    errors = [f"{name}_error" for name in names]
    names = [*names, *errors, *(f"hidden_{k + 1}" for k in range(len(hidden)))]
    cleaned = estimation.denoise(model, [table.values for table in found.series])
    with _text_file(out) as file:
        for index, (table, clean) in enumerate(zip(found.series, cleaned, strict=True)):
            values = np.hstack([clean.values, clean.errors, np.asarray(clean.states)[:, hidden]])
            own = table.timeline, table.group
            write_table(file, values, names, *own, header=index == 0, first=1 - len(values))


def report(path: Path, data: str, layout: Layout, out: Path) -> None:
    from ..analysis.driven import shortest_for
    from ..report import write_report
    from ..verification import verify

    for name in ("report.html", "report.json"):
        check_output(out / name, path, data)
    saved = Saved.open(path)
    found = saved.read(data, layout)
    print(found, flush=True)
    least = shortest_for(saved.leader)
    tables = [table for table in found.series if len(table.values) >= least] or found.series
    if short := len(found.series) - len(tables):
        print(f"{short} series of under {least} samples are left out.", flush=True)
    verification = verify(saved.leader, [table.values for table in tables])
    print(verification, flush=True)
    print(f"Wrote {write_report(verification, out, names=found.names)}")


def check_output(out: Path, *inputs: Path | str | None) -> None:
    """Refuse now, rather than after the work, a file that cannot or must not be written."""
    try:
        require_writable(out)
    except OSError as error:
        raise DataError(f"--out {out} cannot be written: {error.strerror}.") from None
    if out.is_dir():
        raise DataError(f"--out {out} is a folder. Name a file.")
    if out.is_file() and any(_is_same_file(out, source) for source in inputs if source):
        raise DataError(f"--out {out} would overwrite an input. Name another file.")


def _is_same_file(out: Path, source: Path | str) -> bool:
    try:
        return os.path.samestat(
            out.stat(), os.stat(sys.stdin.fileno() if source == "-" else source)
        )
    except OSError:  # a missing input is named when it is read
        return False
