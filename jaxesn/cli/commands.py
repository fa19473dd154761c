"""What `jaxesn fit`, `forecast` and `report` do."""

import dataclasses
import io
import math
import os
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .. import models
from ..atomic import replacing
from ..checks import as_setting
from ..errors import DataError
from ..io import Table, Timeline, load, load_metadata, read_table, save, write_table
from ..models import Ensemble
from ..models.forecaster import Forecaster, require_forecaster
from ..search import autofit, ensemble


def fit(
    data: str,
    out: Path,
    columns: list[str] | None,
    known: list[str],
    dt: float | None,
    sheet: str | None,
    seed: int,
    members: int,
    **search: Any,
) -> None:
    if dt is not None:
        as_setting(dt, "--dt", float, above=True)
    check_output(out, data)
    table = read_table(data, columns, dt, sheet=sheet)
    print(table, flush=True)
    key, inputs = jax.random.key(seed), [_channel(name, table) for name in known]
    found = autofit(table, dt=table.timeline.step, known=inputs, key=key, **search)
    fitted: tuple = found.model, found.state
    if members > 1:
        fitted = ensemble(found.model, table, members, key=key)
    save_for_table(out, *fitted, table=table)
    unit = "" if table.timeline.unit == "number" else f"\nA time unit is one {table.timeline.unit}."
    print(f"{found}{unit}\nSaved {out}")


def _channel(name: str, table: Table) -> int:
    """The index of the channel with this name, in any case."""
    for names in (table.names, [own.casefold() for own in table.names]):
        for wanted in (name.strip(), name.strip().casefold()):
            if wanted in names:
                return names.index(wanted)
    raise DataError(f"--known {name} is none of the channels, which are {', '.join(table.names)}.")


def save_for_table(out: Path, model: Forecaster | Ensemble, state: Any, *, table: Table) -> None:
    metadata = {
        "names": table.names,
        "timeline": dataclasses.asdict(table.timeline),
        "timed": table.time_column is not None,
    }
    save(out, model, state, metadata)


def forecast(
    path: Path,
    steps: int,
    recent: str | None,
    known: str | None,
    sheet: str | None,
    out: Path | None,
    level: float | None,
) -> None:
    if out is not None:
        check_output(out, path, recent, known)
    (saved, state), metadata = load(path), load_metadata(path)
    model, several = _leader(saved), isinstance(saved, Ensemble)
    if level is not None and not several:
        raise DataError(
            f"Intervals need an ensemble, and {path} is one network. Fit with --members 10."
        )
    names = _names(model, metadata) or [str(k + 1) for k in range(model.channels)]
    timeline = Timeline("time", "number", 0.0, float(model.dt))
    timed = metadata.get("timed", False)
    if "timeline" in metadata:
        timeline = Timeline(**metadata["timeline"])
    if recent is not None:
        table = read_for_model(recent, sheet, model, metadata)
        print(table, file=sys.stderr)
        timeline, timed = table.timeline, table.time_column is not None
        state = (
            saved.synchronize(table.values) if several else models.synchronize(model, table.values)
        )
    if state.ndim != 1 + several:
        raise DataError(f"{path} holds several states. Give the data to go on from with --from.")
    inputs = _coming_inputs(known, sheet, model, names, timeline if timed else None, steps)
    if several:
        band = saved.forecast(state, steps, 0.9 if level is None else level, known=inputs)[0]
        values = np.asarray(band.values)
        if level is not None:
            values = np.c_[values, np.stack([band.lower, band.upper], axis=-1).reshape(steps, -1)]
            names = [*names, *(f"{name}_{end}" for name in names for end in ("lower", "upper"))]
    else:
        values = np.asarray(models.forecast(model, state, steps, known=inputs)[0])
    if out is None:
        write_table(sys.stdout, values, names, timeline)
        return
    with replacing(out) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        write_table(text, values, names, timeline)
        text.detach()


def _names(model: Forecaster, metadata: dict) -> list[str]:
    """The model's own; or those kept beside it, which may be mere column numbers."""
    return list(model.names or metadata.get("names") or ())


def _coming_inputs(
    data: str | None,
    sheet: str | None,
    model: Forecaster,
    names: list[str],
    before: Timeline | None,
    steps: int,
) -> dict[int, np.ndarray] | None:
    """The values of the model's known channels: those dated just after `before`, if both have
    times, and else the first rows of the file."""
    wanted = [names[index] for index in model.known]
    if data is None and wanted:
        raise DataError(f"Give the coming values of {', '.join(wanted)} with --known DATA.")
    if data is None:
        return None
    if not wanted:
        raise DataError("This model has no known inputs. Name them with fit --known.")
    dt = float(model.dt)
    table = read_table(data, wanted, dt if before is None else None, sheet=sheet, by_place=True)
    coming = table.values
    if before is not None and table.time_column is not None:
        own = table.timeline
        if own.unit != before.unit or not math.isclose(own.step, dt, rel_tol=0.01):
            raise DataError(f"{data} has other time steps than the model's, which are {dt:g}.")
        ahead = own.steps_after(before)
        if round(ahead) > len(coming) or abs(ahead - round(ahead)) > 0.1:
            raise DataError(f"{data} has no row for {before.following(1)[0]}, the first step.")
        coming = coming[len(coming) - max(round(ahead), 0) :]
    if len(coming) < steps:
        raise DataError(f"{data} has inputs for {len(coming)} steps, and --steps is {steps}.")
    if np.isnan(coming[:steps]).any():
        step, place = np.argwhere(np.isnan(coming))[0]
        raise DataError(f"{data} has no value of {wanted[place]} for step {step + 1}.")
    return {index: coming[:steps, place] for place, index in enumerate(model.known)}


def _leader(saved: Forecaster | Ensemble) -> Forecaster:
    model = saved.members[0] if isinstance(saved, Ensemble) else saved
    require_forecaster(model)
    return model


def report(path: Path, data: str, sheet: str | None, out: Path) -> None:
    from ..report import write_report
    from ..verification import verify

    check_output(out / "report.html", path, data)
    model = _leader(load(path)[0])
    table = read_for_model(data, sheet, model, load_metadata(path))
    print(table, flush=True)
    verification = verify(model, table.values)
    print(f"{verification}\nWrote {write_report(verification, out, names=table.names)}")


def read_for_model(data: str, sheet: str | None, model: Forecaster, metadata: dict) -> Table:
    """The model's own channels from a file, refused unless they are sampled as it expects."""
    names, dt = _names(model, metadata) or None, float(model.dt)
    timed = metadata.get("timed", True)
    table = read_table(data, names, None if timed else dt, sheet=sheet, by_place=True)
    if table.time_column is None:
        table = dataclasses.replace(table, timeline=Timeline.counting(len(table.values), dt))
    if len(table.names) != model.channels:
        raise DataError(f"{data} has {len(table.names)} channels, and the model {model.channels}.")
    if len(table.values) < (washout := int(model.fitting.washout)):
        raise DataError(f"{data} has {len(table.values)} rows, and the model needs {washout}.")
    if not math.isclose(table.timeline.step, dt, rel_tol=0.01):
        raise DataError(
            f"{data} has a time step of {table.timeline.step:g}, and the model {dt:g}. "
            "Resample the data, or fit the model with that dt."
        )
    return table


def check_output(out: Path, *inputs: Path | str | None) -> None:
    """Refuse now, rather than after the work, a file that cannot or must not be written."""
    if out.is_dir():
        raise DataError(f"--out {out} is a folder. Name a file.")
    if out.exists() and any(x and os.path.exists(x) and out.samefile(x) for x in inputs):
        raise DataError(f"--out {out} would overwrite an input. Name another file.")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(out if out.exists() else folder, os.W_OK):
        raise DataError(f"--out {out} cannot be written.")
