"""Training data that are held in memory."""

import dataclasses
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import ArrayLike

from .._backend.padding import pad, padded_length
from .._backend.tracing import array_module, is_concrete, staged
from ..checks import as_count, as_setting
from ..errors import BadSampleWarning, DataError
from .block import Block
from .channels import Names, as_channels, names_of
from .frames import sampling_of
from .gaps import may_have_gaps
from .outliers import Screening, screen
from .series import Series, as_series_list, as_targets
from .timeline import Sampling

LONGEST_WASHOUT = 200  # by default; by then a usual reservoir has forgotten its start
_LEAST_WASHOUTS = 5


@dataclasses.dataclass(frozen=True)
class Dataset:
    """One or several checked series, with all that is known about them. Build one with `of`.

    Attributes:
        series: `(time, channels)` arrays in the data's units, with NaN for gaps.
        targets: For a filter, a `(time, outputs)` array for each series.
        washout: The rows to leave out at the start of each series.
        dt: The time between samples.
        names, target_names: Of the columns, if they had any.
        known: The channels whose coming values a forecast is given.
        sampling: The unit and step of their times, if they had any.
    """

    series: list[Any]
    targets: list[Any] | None
    washout: Any
    dt: Any
    names: Names = None
    target_names: Names = None
    known: tuple[int, ...] = ()
    sampling: Sampling | None = None

    @classmethod
    def of(
        cls,
        series: Series,
        targets: Series | None = None,
        *,
        washout: Any = None,
        dt: ArrayLike | None = None,
        known: Iterable[int | str] = (),
        channels: int | None = None,
        dtype: DTypeLike | None = None,
        names: Names = None,
    ) -> "Dataset":
        """Check what a caller gave. Values that are traced are checked for their shape alone.

        Args:
            series: `(time, channels)`, or a list of such series of any lengths.
            targets: `(time, outputs)`, or a list of such.
            washout: By default a fifth of the shortest series, and at most 200.
            dt: The time between samples; by default that of their own times, or else one.
            known: Channels, by name or index, whose coming values a forecast is given.
            channels: How many there must be.
            dtype: The precision; by default as JAX's flag says.
            names: The channels wanted; by default those of the first series.

        Raises:
            DataError: If a series or a setting cannot be used.
        """
        names = names or names_of(series)
        sampling, own_step = sampling_of(series)
        dt = own_step if dt is None else dt
        items = as_series_list(
            series, channels=channels, dtype=dtype, names=names, sampling=sampling
        )
        items = [array_module(item).asarray(item) for item in items]
        wanted, target_names = None, names_of(targets)
        if targets is not None:
            wanted = as_targets(targets, items, target_names, series)
            wanted = [array_module(item).asarray(item) for item in wanted]
        if washout is None:
            washout = min(LONGEST_WASHOUT, min(map(len, items)) // 5)
        elif is_concrete(washout):
            washout = as_count(washout, "washout", 0)
        step = as_setting(dt, "dt", items[0].dtype, above=True)
        indices = tuple(sorted(set(as_channels(known, items[0].shape[1], names))))
        if indices and targets is not None:
            raise DataError("known is for a forecaster, and cannot go with targets.")
        if len(indices) == items[0].shape[1]:
            raise DataError("Every channel is known in advance, so there is nothing to forecast.")
        return cls(items, wanted, washout, step, names, target_names, indices, sampling)

    @property
    def channels(self) -> int:
        return self.series[0].shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.series[0].dtype

    @property
    def samples(self) -> int:
        """The rows of all the series together."""
        return sum(map(len, self.series))

    @property
    def is_concrete(self) -> bool:
        """Whether nothing here is traced."""
        return is_concrete(self.series, self.targets, self.washout, self.dt)

    @property
    def tail(self) -> Any:
        """The last series, after which a fitted model goes on."""
        return self.series[-1]

    def cut(self, spans: Iterable[slice]) -> "Dataset":
        """A stretch of each series, and of its targets."""
        spans = list(spans)

        def stretches(items: list[Any]) -> list[Any]:
            return [item[span] for item, span in zip(items, spans, strict=True)]

        targets = None if self.targets is None else stretches(self.targets)
        return dataclasses.replace(self, series=stretches(self.series), targets=targets)

    def last(self, samples: int) -> "Dataset":
        """About so many samples from the ends of the series, and five washouts of each at least."""
        return self.cut(
            slice(-max(samples * len(item) // self.samples, _LEAST_WASHOUTS * self.washout), None)
            for item in self.series
        )

    def screened(self, keep_outliers: bool = False) -> tuple["Dataset", Screening]:
        """The data with gaps for their missing-value codes and wild samples, and a list of those.
        In that list any targets are the channels after the inputs.

        Warns:
            BadSampleWarning: If there are any.
        """
        if keep_outliers or not self.is_concrete:
            return self, Screening()
        dataset, found = self._screened()
        if found:
            warnings.warn(f"{found}.", BadSampleWarning, stacklevel=3)
        return dataset, found

    def _screened(self) -> tuple["Dataset", Screening]:
        if self.targets is None:
            series, found = screen(self.series, self.names)
            return dataclasses.replace(self, series=series), found
        names = (
            *(self.names or (f"channel {k}" for k in range(self.channels))),
            *(self.target_names or (f"target {k}" for k in range(self.targets[0].shape[1]))),
        )
        pairs = zip(self.series, self.targets, strict=True)
        tables, found = screen([np.hstack(pair) for pair in pairs], names)
        inputs = [table[:, : self.channels] for table in tables]
        targets = [table[:, self.channels :] for table in tables]
        return dataclasses.replace(self, series=inputs, targets=targets), found

    def block(self, size: int | None = None) -> Block:
        """All the data as one block.

        Args:
            size: Pad it to so many rows, so that another length need not compile again.

        Raises:
            DataError: If the washout and the gaps leave nothing to fit.
        """
        position = np.concatenate([np.arange(len(item), dtype=np.int32) for item in self.series])
        inputs = _joined(self.series)
        targets = None if self.targets is None else _joined(self.targets)
        if is_concrete(self.washout):
            self._require_length()
            if is_concrete(inputs, targets):
                _require_rows(inputs, targets, position, self.washout)
        padded, size = size is not None, size or self.samples
        return Block(
            inputs=pad(inputs, size, np.nan),
            targets=None if targets is None else pad(targets, size, np.nan),
            position=pad(position, size, -1),
            length=staged(np.int32(self.samples)),
            washout=array_module(self.washout).asarray(self.washout, jnp.int32),
            dt=self.dt,
            first_row=staged(np.uint32(0)),
            padded=padded,
            known=self.known,
            has_gaps=may_have_gaps(inputs),
            targets_aligned=missing_together(targets),
        )

    def blocks(self, padded: bool) -> Iterator[Block]:
        """The data as a `Stream` would give them, perhaps `padded` to a round size."""
        yield self.block(padded_length(self.samples) if padded else None)

    def _require_length(self) -> None:
        lengths = list(map(len, self.series))
        least = self.washout + (2 if self.targets is None else 1)
        if min(lengths) < least:
            which = f"Series {np.argmin(lengths)}" if len(lengths) > 1 else "The series"
            raise DataError(
                f"{which} has {min(lengths)} samples, which leaves nothing to fit after a washout "
                f"of {self.washout}. Give at least {least} samples, or a shorter washout."
            )


def missing_together(targets: Any) -> bool:
    """Whether the targets are known to be missing only in whole rows, if at all."""
    if targets is None or targets.shape[1] == 1:
        return True
    if not is_concrete(targets):
        return False
    missing = np.isnan(targets)
    return not missing.any() or bool(np.all(missing == missing[:, :1]))


def _joined(series: list[Any]) -> Any:
    return series[0] if len(series) == 1 else array_module(series).concatenate(series)


def _require_rows(
    inputs: np.ndarray, targets: np.ndarray | None, position: np.ndarray, washout: int
) -> None:
    missing = np.isnan(inputs)
    complete = position >= washout
    if missing.any():
        if missing.all(axis=0).any():
            raise DataError(f"Channel {missing.all(axis=0).argmax()} is all gaps. Leave it out.")
        complete &= ~missing.any(axis=1)
    if targets is None and not np.any(complete & (position > washout)):
        raise DataError("Every sample after the washout has a gap, so there is nothing to fit.")
    if targets is not None and np.isnan(targets).any():
        has_value = (complete[:, None] & ~np.isnan(targets)).any(axis=0)
        if not has_value.all():
            raise DataError(
                f"Target {has_value.argmin()} has no value after the washout where the inputs are "
                "known too, so there is nothing to fit."
            )
