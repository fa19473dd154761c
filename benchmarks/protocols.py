"""The measured records, and how their forecasts are scored.

A record is fitted on its first four fifths. Forecasts start at about 60 later origins, having seen
all before them, without refitting.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

ORIGINS = 60


class Record(NamedTuple):
    """A file in the folder of records, the steps to forecast, and the column and rows to use."""

    file: str
    horizon: int
    column: str | None = None
    last: int | None = None

    def read(self, folder):
        table = pd.read_csv(folder / self.file)
        values = table[self.column or table.columns[-1]].to_numpy(float)
        return values if self.last is None else values[-self.last :]


RECORDS = {
    "electrochemical": Record("records/electrochemical.csv", 150),
    "santafe_laser": Record("santafe_laser.csv", 100),
    "chua_circuit": Record("records/chua_circuit.csv", 20),
    "ecg": Record("records/ecg.csv", 90),
    "transformer_load": Record("records/transformer_load.csv", 48),
    "co2_monthly": Record("records/co2_monthly.csv", 24),
    "nile": Record("records/nile.csv", 5),
    "sunspots": Record("sunspots.csv", 11),
}
# No rule of jaxesn's is to be tuned to these.
FURTHER = {
    "melbourne_minima": Record("further/daily-min-temperatures.csv", 30),
    "taxi_rides": Record("further/nyc_taxi.csv", 48),
    "airline_passengers": Record("further/airline-passengers.csv", 12),
    "beijing_pressure": Record("further/pollution.csv", 24, "PRES", last=10_000),
    "global_temperature": Record("further/global-temp.csv", 5),
}


class Task(NamedTuple):
    """One record's series and horizon."""

    series: np.ndarray
    horizon: int

    @property
    def training(self):
        return self.series[: int(0.8 * len(self.series))]

    @property
    def origins(self):
        first, last = len(self.training), len(self.series) - self.horizon
        return range(first, last + 1, max(1, (last - first) // ORIGINS))

    @property
    def pasts(self):
        return [self.series[:origin] for origin in self.origins]

    @property
    def truth(self):
        return np.stack([self.series[origin : origin + self.horizon] for origin in self.origins])

    @property
    def variance(self):
        return np.nanvar(self.series[len(self.training) :])

    def error(self, values):
        """The mean squared error over origins and leads, against the last fifth's variance."""
        return float(np.nanmean((values - self.truth) ** 2) / self.variance)

    def coverage(self, lower, upper):
        return float(np.mean((lower <= self.truth) & (self.truth <= upper)))

    def interval_score(self, lower, upper, level):
        """The mean width, plus 2 / (1 − level) times any miss, in standard deviations."""
        miss = np.maximum(lower - self.truth, 0) + np.maximum(self.truth - upper, 0)
        return float(np.nanmean(upper - lower + 2 / (1 - level) * miss) / self.variance**0.5)
