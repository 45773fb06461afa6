"""Cheap single evaluations in the places where a mode with a small basin could hide."""

from dataclasses import dataclass

import numpy as np

from pytemper.core.arrays import Floats, Ints
from pytemper.densities.numerics import HUGE, choose, spread
from pytemper.densities.variational.search.origin import Origin
from pytemper.densities.variational.search.peaks import WEIGHTY, Peak, heaviest
from pytemper.densities.variational.target import Support

PER_MODE, MOST_FOR_MODES = 6, 12  # multiples of the usual number of probes
RETRIES = 4
FAR = 8.0  # standard deviations
FEWEST_RUGGED = 5  # peaks that show a landscape to be rugged


def _ruggedness(peaks: list[Peak], scale: Floats) -> Floats:
    """For each coordinate, how many of a narrow peak's widths the peaks are spread over."""
    if len(peaks) < FEWEST_RUGGED:
        return np.zeros(len(scale))
    tops = np.array([peak.shape.mean for peak in peaks])
    return np.minimum(spread(tops), scale) / np.sort(_widths(peaks), 0)[1 + len(peaks) // 50]


def _widths(peaks: list[Peak]) -> Floats:
    return np.array([np.linalg.norm(peak.shape.root, axis=0) for peak in peaks])


def _separate_modes(support: Support, peaks: list[Peak]) -> int:
    """How many weighty peaks lie far from all heavier ones, by the widths of both."""
    peaks = heaviest(peaks, WEIGHTY)[:16]
    tops = np.array([peak.shape.mean for peak in peaks])
    near = np.array([peak.squared_distances(support, tops) for peak in peaks]) < FAR**2
    return int((~np.tril(near | near.T, -1).any(1)).sum())


def probes_wanted(support: Support, peaks: list[Peak], scale: Floats, usual: int, most: int) -> int:
    """More where several modes suggest another, and where peaks are many and narrow."""
    for_modes = min(1 + PER_MODE * (_separate_modes(support, peaks) - 1), MOST_FOR_MODES)
    return int(min(max(for_modes * usual, 2 * _ruggedness(peaks, scale).max()), most))


def _squared_scores(values: Floats, groups: Ints) -> Floats:
    """Of each value within its group, in standard deviations; 0 for those of no density."""
    is_real = values > -HUGE
    sizes = np.bincount(groups, is_real) + 1e-9
    values = np.where(is_real, values, 0)
    squares = np.square(values - (np.bincount(groups, values) / sizes)[groups]) * is_real
    return squares / (np.bincount(groups, squares) / sizes + 1 / HUGE)[groups]


@dataclass(frozen=True)
class Prober:
    origin: Origin
    peaks: list[Peak]
    trail: Floats  # annealed points of all temperatures

    def probe(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """So many points, and their log densities."""
        target, ruggedness = self.origin.target, _ruggedness(self.peaks, spread(self.trail))
        lines = int(count * np.clip(ruggedness.max() / 2000, 0.125, 0.875))
        near = (count - lines) // (4 if _separate_modes(target.support, self.peaks) > 1 else 2)
        between = (count - lines) // 16
        parts = self._near_peaks(rng, near), self._through_peaks(rng, between)
        x = np.vstack([*parts, self._inland(rng, count - lines - near - between)])
        x = target.support.wrap(x)
        on_lines, heights = self._along_axes(rng, lines, ruggedness + 1)
        return np.vstack([x, on_lines]), np.append(target.log_density(x), heights)

    def _along_axes(
        self, rng: np.random.Generator, count: int, shares: Floats
    ) -> tuple[Floats, Floats]:
        """Peaks with one coordinate drawn afresh, which finds aliases.

        Most of the new values are in the region of the narrowest peaks, where more can hide. A
        value that gives an outlier, high or low, matters to the fit, and is tried on other peaks.
        """
        target, retried = self.origin.target, count // (4 * RETRIES)
        count -= retried * RETRIES
        tops = np.array([peak.shape.mean for peak in self.peaks])
        axes, bases = choose(rng, shares, count), rng.integers(len(tops), size=count)
        values = self.origin.draw(rng, count)[np.arange(count), axes]
        for axis, widths in enumerate(_widths(self.peaks).T):
            fresh = values[axes == axis]
            near = tops[choose(rng, widths**-0.5, len(fresh)), axis]
            near += (fresh - np.roll(fresh, 1)) / 6
            values[axes == axis] = np.where(rng.random(len(fresh)) < 0.7, near, fresh)

        def evaluated(bases: Ints, which: Ints) -> tuple[Floats, Floats]:
            x = tops[bases]
            x[np.arange(len(x)), axes[which]] = values[which]
            return target.support.wrap(x), target.log_density(x)

        x, heights = evaluated(bases, np.arange(count))
        outliers = np.argsort(-_squared_scores(heights, bases), kind="stable")[:retried]
        again = evaluated(rng.integers(len(tops), size=retried * RETRIES), outliers.repeat(RETRIES))
        return np.vstack([x, again[0]]), np.append(heights, again[1])

    def _near_peaks(self, rng: np.random.Generator, count: int) -> Floats:
        """From a fifth to five times a peak's width away, which finds a spike on its slope."""
        z = rng.standard_normal((count, self.trail.shape[1]))
        z *= 5 ** rng.triangular(-1, -0.7, 1, (count, 1))
        peaks = heaviest(self.peaks, WEIGHTY)
        parts = zip(peaks, np.array_split(z, len(peaks)), strict=True)
        return np.vstack([peak.shape.inverse(part) for peak, part in parts])

    def _through_peaks(self, rng: np.random.Generator, count: int) -> Floats:
        """On lines through two peaks, or a peak and the middle, where symmetries put modes."""
        support = self.origin.target.support
        tops = np.array([peak.shape.mean for peak in heaviest(self.peaks, WEIGHTY)])
        middle = (support.low + support.high) / 2
        marks = np.vstack([tops, np.where(np.isfinite(middle), middle, 0)])
        first = rng.integers(len(tops), size=count)
        second = (first + rng.integers(1, len(marks), size=count)) % len(marks)
        return marks[first] + rng.uniform(-3, 4, (count, 1)) * (marks[second] - marks[first])

    def _inland(self, rng: np.random.Generator, count: int) -> Floats:
        """Between pairs of draws from the origin, since most of a box's volume is at its edge."""
        x = self.origin.draw(rng, count)
        return x + np.minimum(2 * rng.random((count, 1)), 0.5) * (np.roll(x, 1, 0) - x)
