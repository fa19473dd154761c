"""A stretch of training data, in the form that compiled code takes."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped, UInt32

from .gaps import ages, bridge, wait_after_gaps
from .scaling import center_and_spread


class Statistics(eqx.Module):
    """What a fit must know of all its data before it takes any row.

    Attributes:
        mean, spread: Of each channel of the inputs, and after them of any targets.
        extent: The least and the greatest input of each channel.
        wait: The rows to leave out after a gap.
        samples, gaps: How many rows there are, and how many values are missing.
    """

    mean: Float[Array, " columns"]
    spread: Float[Array, " columns"]
    extent: Float[Array, "2 channels"]
    wait: Int[Array, ""]
    samples: Int[Array, ""]
    gaps: Int[Array, ""]


class Block(eqx.Module):
    """Series joined end to end, in the data's units, and perhaps padded with rows of NaN.

    A `Dataset` is one block. A `Stream` is many, whose margins overlap their neighbours.

    Attributes:
        inputs: NaN is a gap.
        targets: Those of a filter. If None, the target of each row is the next row.
        position: Each row's place in its own series; −1 in the padding.
        length: The block's own rows: those that are neither margin nor padding.
        washout: The rows to leave out at the start of each series.
        dt: The time between samples.
        first_row: How many rows come before this block's own.
        given_statistics: Those of all the data. If None, they are the block's own.
        mask: The own rows that a fold of a cross-validation may fit; if None, all.
        margin: Rows at either end that serve only to bridge gaps and to find the next sample.
        padded: Whether the rows were lengthened to a round number.
        known: The channels whose coming values a forecast is given.
        has_gaps: False promises that no input is missing, which spares compiling for it.
        targets_aligned: True promises that targets are missing only in whole rows.
    """

    inputs: Float[Array, "time channels"]
    targets: Float[Array, "time outputs"] | None
    position: Int[Array, " time"]
    length: Int[Array, ""]
    washout: Int[Array, ""]
    dt: Float[Array, ""]
    first_row: UInt32[Array, ""]
    given_statistics: Statistics | None = None
    mask: Bool[Array, " own"] | None = None
    margin: int = eqx.field(static=True, default=0)
    padded: bool = eqx.field(static=True, default=False)
    known: tuple[int, ...] = eqx.field(static=True, default=())
    has_gaps: bool = eqx.field(static=True, default=True)
    targets_aligned: bool = eqx.field(static=True, default=False)

    def own(self, rows: Shaped[Array, "time ..."]) -> Shaped[Array, "own ..."]:
        """The rows without the margins."""
        return rows[self.margin : len(rows) - self.margin]

    def statistics(self) -> Statistics:
        """Those that were given, or else the block's own."""
        if self.given_statistics is not None:
            return self.given_statistics
        counts, mean, spread, rows_by_age = self.moments()
        gaps = jnp.sum(self.length - counts, dtype=jnp.int32)
        inputs = jax.lax.stop_gradient(self.inputs)
        extent = jnp.stack([jnp.nanmin(inputs, axis=0), jnp.nanmax(inputs, axis=0)])
        return Statistics(mean, spread, extent, wait_after_gaps(rows_by_age), self.length, gaps)

    def moments(self) -> tuple[Array, Array, Array, Array]:
        """Each column's count of values, mean and spread; and the rows to fit, counted by their
        distance from a gap."""
        columns = [self.inputs] if self.targets is None else [self.inputs, self.targets]
        values = self.own(jnp.concatenate(columns, axis=1))
        rows_by_age = jnp.zeros(1, jnp.int32)
        if self.has_gaps:
            complete = self.own(self._complete()).astype(jnp.int32)
            rows_by_age = jnp.zeros_like(self.position).at[self.own(self._ages())].add(complete)
        counts = jnp.sum(~jnp.isnan(values), axis=0, dtype=jnp.int32)
        return counts, *center_and_spread(values), rows_by_age

    def filled(self, statistics: Statistics) -> Float[Array, "time channels"]:
        """The inputs with straight lines across their gaps, and the mean in the padding."""
        mean = statistics.mean[None, : self.inputs.shape[1]]
        if self.has_gaps:
            return bridge(self.inputs - mean, self.position <= 0) + mean
        return jnp.where(self.position[:, None] >= 0, self.inputs, mean)

    def usable(self, statistics: Statistics) -> Bool[Array, " own"]:
        """The rows after which the reservoir's state may be fitted."""
        usable = self._complete()
        if self.has_gaps:
            usable &= self._ages() >= statistics.wait
        return self.own(usable) if self.mask is None else self.own(usable) & self.mask

    def ends(self) -> Bool[Array, " own"]:
        """The rows after which another series begins."""
        return self.own(jnp.append(self.position[1:] == 0, False))

    def noise(self, key: PRNGKeyArray) -> Float[Array, "own channels"]:
        """Standard Gaussian noise. A row's depends on its index alone, and so neither on the
        padding nor on how the data are cut into blocks."""
        rows, channels = self.own(self.inputs).shape

        def draw(index: Array) -> Array:
            return jax.random.normal(jax.random.fold_in(key, index), (channels,), self.inputs.dtype)

        return jax.vmap(draw)(self.first_row + jnp.arange(rows, dtype=jnp.uint32))

    def _missing(self) -> Bool[Array, " time"]:
        return jnp.isnan(self.inputs).any(axis=1) & (self.position >= 0)

    def _ages(self) -> Int[Array, " time"]:
        return ages(self._missing(), self.washout)

    def _complete(self) -> Bool[Array, " time"]:
        """The rows after the washout for which the sample that sets the target has no gap."""
        complete = self.position >= self.washout
        if self.targets is not None:
            return complete & ~self._missing()
        has_next = (self.position > 0) & ~self._missing()
        return complete & jnp.append(has_next[1:], False)
