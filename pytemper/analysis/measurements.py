"""Means with error bars: from bins of sweeps for one sample, from samples for an ensemble."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pytemper.analysis import observables
from pytemper.analysis.errors import Floats, inefficiency, jackknife_error
from pytemper.analysis.observables import Moments, System, Values

Observe = Callable[[Moments, System], Values]


@dataclass(frozen=True)
class Estimate:
    """An observable at each level."""

    mean: Floats
    error: Floats
    left_out: Floats  # [group, level]: the value without each bin or word of samples
    independent: Floats  # how many independent groups the error is worth


@dataclass(frozen=True)
class Measurements:
    """A stretch of a run's bins."""

    names: list[str]
    temperatures: Floats
    sums: Floats  # [bin, level, name, sample]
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
    def by_sample(self, observe: Observe = observables.thermal) -> Values:
        """Each sample's thermal values, as [level, sample]."""
        return self._observe(observe, self.sums.sum(0), self.counts.sum(0))

    @np.errstate(all="ignore")
    def estimates(self, observe: Observe = observables.thermal) -> dict[str, Estimate]:
        values = self.by_sample(observe)
        if self.samples > 1:
            return self.disorder_average(values)
        means = observables.with_ratios({k: v[:, 0] for k, v in values.items()}, self.system)
        others = self.sums.sum(0) - self.sums, self.counts.sum(0) - self.counts
        left_out = {k: v[..., 0] for k, v in self._observe(observe, *others).items()}
        estimates = {}
        for name, series in observables.with_ratios(left_out, self.system).items():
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
            self.estimates(lambda m, s, k=k: observables.reweighted(m, s, temperatures, k))  # type: ignore[misc]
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
    """Of [level, sample] values, where `words` has the first sample of each word.

    The samples of a word share random numbers, so whole words are left out. With few words
    that error is noisy, so the one from leaving out single samples is its floor.
    """
    samples = next(iter(values.values())).shape[1]

    def leave_out(starts: NDArray[np.int64]) -> Values:
        others = samples - np.diff(starts, append=samples)
        means = {
            name: ((v.sum(1)[:, None] - np.add.reduceat(v, starts, 1)) / others).T
            for name, v in values.items()
        }
        return observables.with_ratios(means, system)

    means = observables.with_ratios({k: v.mean(1) for k, v in values.items()}, system)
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
