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

from .. import training
from ..atomic import replacing
from ..checks import DataError, as_setting
from ..io import Table, Timeline, load, load_metadata, read_table, save, write_table
from ..search import Ensemble, autofit, ensemble
from ..training.forecaster import Forecaster, require_forecaster


def fit(
    data: str,
    out: Path,
    columns: list[str] | None,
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
    key = jax.random.key(seed)
    found = autofit(table.values, dt=table.timeline.step, key=key, **search)
    fitted: tuple = found.model, found.state
    if members > 1:
        fitted = ensemble(found.model, table.values, members, key=key)
    save_for_table(out, *fitted, table=table)
    unit = "" if table.timeline.unit == "number" else f"\nA time unit is one {table.timeline.unit}."
    print(f"{found}{unit}\nSaved {out}")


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
    sheet: str | None,
    out: Path | None,
    level: float | None,
) -> None:
    if out is not None:
        check_output(out, path, recent)
    (saved, state), metadata = load(path), load_metadata(path)
    model, several = _leader(saved), isinstance(saved, Ensemble)
    if level is not None and not several:
        raise DataError(
            f"Intervals need an ensemble, and {path} is one network. Fit with --members 10."
        )
    names = metadata.get("names") or [str(k + 1) for k in range(model.channels)]
    timeline = Timeline("time", "number", 0.0, float(model.dt))
    if "timeline" in metadata:
        timeline = Timeline(**metadata["timeline"])
    if recent is not None:
        table = read_for_model(recent, sheet, model, metadata)
        print(table, file=sys.stderr)
        timeline = table.timeline
        state = (
            saved.synchronize(table.values)
            if several
            else training.synchronize(model, table.values)
        )
    if state.ndim != 1 + several:
        raise DataError(f"{path} holds several states. Give the data to go on from with --from.")
    if several:
        band = saved.forecast(state, steps, 0.9 if level is None else level)[0]
        values = np.asarray(band.values)
        if level is not None:
            values = np.c_[values, np.stack([band.lower, band.upper], axis=-1).reshape(steps, -1)]
            names = [*names, *(f"{name}_{end}" for name in names for end in ("lower", "upper"))]
    else:
        values = np.asarray(training.forecast(model, state, steps)[0])
    if out is None:
        write_table(sys.stdout, values, names, timeline)
        return
    with replacing(out) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        write_table(text, values, names, timeline)
        text.detach()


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
    names, dt = metadata.get("names"), float(model.dt)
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
