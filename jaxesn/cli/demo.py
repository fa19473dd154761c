"""`jaxesn demo`: the Lorenz system, seen through x alone."""

from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

from .. import plot, systems
from ..atomic import replacing
from ..estimation import denoise
from ..evaluation.metrics import valid_time
from ..io import Table, Timeline
from ..maps import orbit
from ..models import forecast, synchronize
from ..report import figures, write_report
from ..search import autofit
from ..verification import verify
from .commands import check_output
from .saved import save_for_table

_DT, _EXPONENT = 0.01, 0.9056
_TRAINING, _SEEN, _AHEAD, _STARTS = 10_000, 500, 2_500, 21


def run(out: Path, trials: int | None, seed: int, noise: float) -> None:
    check_output(out / "model.npz")
    through = f", through {100 * noise:g}% noise" if noise else ""
    print(f"Lorenz system: learning from {_TRAINING:,} samples of x alone{through}.", flush=True)
    length = _TRAINING + _STARTS * _SEEN + _AHEAD
    points = orbit(systems.lorenz(_DT), np.array([1.0, 1.0, 20.0]), length, discard=1000)[0]
    clean = np.asarray(points)[:, :1]
    x = clean + noise * clean.std() * np.random.default_rng(seed).normal(size=clean.shape)
    table = Table(x[:_TRAINING], ("x",), Timeline.counting(_TRAINING, _DT), None)
    found = autofit(table, dt=_DT, key=jax.random.key(seed), trials=trials)
    model = found.model
    print(found)

    starts = _TRAINING + _SEEN * np.arange(1, _STARTS + 1)
    states = synchronize(model, [x[start - _SEEN : start] for start in starts])
    truth = np.stack([clean[start : start + _AHEAD] for start in starts])
    values = np.asarray(forecast(model, states, _AHEAD)[0])
    times = np.asarray(valid_time(values, truth, scale=model.spread, dt=_DT))
    typical = np.argsort(times)[_STARTS // 2]
    lyapunov_times = times[typical] * _EXPONENT
    print(f"Valid time: {lyapunov_times:.1f} Lyapunov times (median of {_STARTS} unseen starts)")

    if noise:
        left = (
            np.std(denoise(model, x[:_TRAINING]).values - clean[:_TRAINING]) / clean.std() / noise
        )
        print(f"Denoising leaves {100 * left:.0f}% of the noise.")

    save_for_table(out / "model.npz", model, found.state, table)
    print("Verifying the model against the equations.", flush=True)
    verification = verify(model, x[:_TRAINING], system=systems.lorenz(_DT))

    figure, evidence = Figure(figsize=(11, 6), layout="constrained"), verification.evidence
    axes = figure.subplot_mosaic("AAA;BCD", height_ratios=(2, 3))
    plot.forecast(values[typical], truth[typical], dt=_DT, valid=times[typical], ax=axes["A"])
    axes["A"].set(
        ylabel="x", title=f"The median forecast: valid for {lyapunov_times:.1f} Lyapunov times"
    )
    plot.attractor(evidence.run[:_TRAINING], lag=10, name="x", ax=axes["B"])
    axes["B"].set_title("The model, running on its own")
    figures.draw_exponents(evidence, axes["C"])
    figures.draw_eigenvalues(evidence, axes["D"])
    with replacing(out / "forecast.png") as file:
        figure.savefig(file, format="png", dpi=100)
    page = write_report(verification, out)
    print(f"{verification}\nWrote {out / 'forecast.png'}, {out / 'model.npz'} and {page}")
