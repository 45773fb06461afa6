"""Means with error bars: from bins of sweeps for one sample, from samples for an ensemble."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pytemper.analysis import thermodynamics
from pytemper.analysis.errors import inefficiency, jackknife_error
from pytemper.analysis.thermodynamics import Moments, System, Values
from pytemper.core.arrays import Floats

Observe = Callable[[Moments, System], Values]


@dataclass(frozen=True)
class Estimate:
    """An observable at each level."""

    mean: Floats
    error: Floats
    left_out: Floats  # [group, level]: the value without each bin or word of samples
    independent: Floats  # how many independent groups the error is worth


@dataclass(frozen=True)
class StoredBins:
    """Bins of an ensemble that stay in its file, and are read one at a time."""

    stored: Any  # [bin, level, name, sample]
    bins: range
    levels: NDArray[np.int64]  # in the order wanted
    totals: dict[range, Floats] = field(default_factory=dict)

    def __getitem__(self, index: Any) -> Any:
        """A slice of the bins or, as an array, of the samples."""
        if isinstance(index, slice):
            return replace(self, bins=self.bins[index])
        return self.stored[self.bins.start : self.bins.stop, :, :, index[-1]].take(self.levels, 1)

    def sum(self, axis: Literal[0]) -> Floats:
        if self.bins not in self.totals:
            total = np.zeros(self.stored.shape[1:])
            for index in self.bins:
                total += self.stored[index]
            self.totals[self.bins] = total[self.levels]
        return self.totals[self.bins]


@dataclass(frozen=True)
class Measurements:
    """A stretch of a run's bins."""

    names: list[str]
    temperatures: Floats
    sums: Any  # [bin, level, name, sample]: an array, or `StoredBins`
    counts: NDArray[np.int64]  # [bin, level]
    origins: Floats  # [level, sample]
    system: System
    samples_per_word: int

    @property
    def samples(self) -> int:
        return self.origins.shape[1]

    def bins(self, start: int, stop: int | None = None) -> "Measurements":
        return replace(self, sums=self.sums[start:stop], counts=self.counts[start:stop])

    def sample(self, index: int) -> "Measurements":
        one = slice(index, index + 1)
        return replace(self, sums=self.sums[..., one], origins=self.origins[:, one])

    def _observe(self, observe: Observe, sums: Floats, counts: NDArray[np.int64]) -> Values:
        scale = np.where(counts > 0, 1 / counts, np.nan)[..., None]
        means = {name: sums[..., k, :] * scale for k, name in enumerate(self.names)}
        return observe(Moments(means, self.origins, 1 / self.temperatures[:, None]), self.system)

    @np.errstate(all="ignore")
    def by_sample(self, observe: Observe = thermodynamics.thermal) -> Values:
        """Each sample's thermal values, as [level, sample]."""
        return self._observe(observe, self.sums.sum(0), self.counts.sum(0))

    @np.errstate(all="ignore")
    def estimates(self, observe: Observe = thermodynamics.thermal) -> dict[str, Estimate]:
        values = self.by_sample(observe)
        if self.samples > 1:
            return self.disorder_average(values)
        means = self.system.derived({k: v[:, 0] for k, v in values.items()})
        others = self.sums.sum(0) - self.sums, self.counts.sum(0) - self.counts
        left_out = {k: v[..., 0] for k, v in self._observe(observe, *others).items()}
        estimates = {}
        for name, series in self.system.derived(left_out).items():
            factor = inefficiency(series)
            error = jackknife_error(series) * np.sqrt(factor)
            estimates[name] = Estimate(means[name], error, series, len(series) / factor)
        return estimates

    def disorder_average(self, values: Values) -> dict[str, Estimate]:
        words = np.arange(0, self.samples, self.samples_per_word)
        return disorder_average(values, words, self.system)

    def after_burn_in(self) -> "Measurements":
        """Without the first quarter; in an ensemble, where sweeps matter less, the first half."""
        return self.bins(len(self.counts) // (4 if self.samples == 1 else 2))

    def logarithmic_bins(self) -> list[tuple[int, "Measurements"]]:
        """The last half, the quarter before it and so on, earliest first, each with its end."""
        ends = [len(self.counts) >> k for k in range(len(self.counts).bit_length())]
        return [(end, self.bins(end // 2, end)) for end in reversed(ends)]

    def reweighted(self, temperatures: Floats) -> dict[str, Estimate]:
        """The error includes the change that the expansion's last order makes."""
        rough, fine = (
            self.estimates(lambda m, s, k=k: thermodynamics.reweighted(m, s, temperatures, k))  # type: ignore[misc]
            for k in (2, 3)
        )
        return {
            name: replace(
                e, error=np.sqrt(np.square(e.error) + np.square(e.mean - rough[name].mean))
            )
            for name, e in fine.items()
        }


@np.errstate(all="ignore")
def disorder_average(
    values: Values, words: NDArray[np.int64], system: System
) -> dict[str, Estimate]:
    """Of [level, sample] values, where `words` has the first sample of each machine word.

    Samples that are packed into one word share random numbers, so the jackknife drops a word at
    a time. With few words that error is noisy, so it is at least that of dropping single samples.
    """
    samples = next(iter(values.values())).shape[1]

    def leave_out(starts: NDArray[np.int64]) -> Values:
        others = samples - np.diff(starts, append=samples)
        means = {
            name: ((v.sum(1)[:, None] - np.add.reduceat(v, starts, 1)) / others).T
            for name, v in values.items()
        }
        return system.derived(means)

    means = system.derived({k: v.mean(1) for k, v in values.items()})
    by_word, by_sample = leave_out(words), leave_out(np.arange(samples))
    return {
        name: Estimate(
            mean,
            np.maximum(jackknife_error(by_word[name]), jackknife_error(by_sample[name])),
            by_word[name],
            np.full(mean.shape, float(min(3 * len(words), samples))),
        )
        for name, mean in means.items()
    }
