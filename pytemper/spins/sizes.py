"""How large a model's coefficients are, which decides its temperatures and its fixed point."""

import math
from dataclasses import dataclass

import numpy as np

from pytemper.core.arrays import Floats

LARGEST_NORMAL = 6.6  # that the generator can give
_POWERS = np.ldexp(1.0, np.arange(-1023, 1024))  # by the exponent bits of a double
_PIECE = 2**16


@dataclass(frozen=True, eq=False)
class Octaves:
    """How many of some non-zero coefficients have a size from each power of two to the next."""

    counts: Floats

    @classmethod
    def of(cls, values: Floats) -> "Octaves":
        counts, bits = np.zeros(len(_POWERS)), values.view(np.int64)
        for start in range(0, len(bits), _PIECE):
            counts += np.bincount(bits[start : start + _PIECE] >> 52 & 0x7FF, None, len(counts))
        counts[0] = 0
        return cls(counts)

    def __add__(self, other: "Octaves") -> "Octaves":
        return Octaves(self.counts + other.counts)

    def __mul__(self, factor: float) -> "Octaves":
        return Octaves(self.counts * factor)

    def count(self, low: float, high: float) -> float:
        """Of those from `low` to below `high`, with each size rounded down to a power of two."""
        first, last = _POWERS.searchsorted((low, high))
        return float(self.counts[first:last].sum())

    def largest(self, below: float = math.inf) -> float:
        """The largest such size, or 0."""
        used = self.counts[: _POWERS.searchsorted(below)].nonzero()[0]
        return float(_POWERS[used[-1]]) if len(used) else 0.0

    def widest_gap(self, low: float) -> int:
        """The most octaves from one size to the next, from the largest below `low` upwards."""
        used = self.counts.nonzero()[0]
        return int(np.diff(used[_POWERS[used] >= self.largest(low)]).max(initial=0))

    @property
    def total(self) -> float:
        """The sum of such sizes."""
        used = self.counts.nonzero()[0]
        return math.fsum(self.counts[used] * _POWERS[used])


@dataclass(frozen=True)
class Sizes:
    """How large a set of coefficients is."""

    largest: float
    small: float  # the first percentile of those that are not zero
    typical: float  # the root mean square, with outliers clipped
    mean: float
    equal: bool  # all have the same size, which is not zero
    octaves: Octaves  # as shares of the set

    @classmethod
    def of(cls, values: Floats) -> "Sizes":
        sizes = np.abs(values).ravel()
        largest = float(sizes.max())
        if largest == 0:
            return cls(0, math.inf, 0, 0, False, Octaves.of(np.zeros(0)))
        # A sample in steps of the golden ratio, which match no period of the lattice.
        picks = (np.arange(16384) * 0.6180339887498949 % 1 * sizes.size).astype(int)
        some = values.ravel()[picks] if sizes.size > picks.size else values.ravel()
        ranked = np.sort(np.abs(some[some != 0])) if some.any() else np.array([largest])
        limit = 5 * ranked[len(ranked) * 3 // 4]
        some = np.clip(some, -limit, limit)
        typical = math.sqrt((some * some).mean())
        small = float(ranked[len(ranked) // 100])
        equal, octaves = bool(sizes.min() == largest), Octaves.of(sizes) * (1 / sizes.size)
        return cls(largest, small, typical, float(some.mean()), equal, octaves)

    @classmethod
    def normal(cls, mean: float, deviation: float) -> "Sizes":
        typical = math.sqrt(mean * mean + deviation * deviation)
        largest = abs(mean) + LARGEST_NORMAL * deviation
        octaves = Octaves.of(np.array([typical]))
        return cls(largest, typical / 80 or math.inf, typical, mean, False, octaves)

    def __add__(self, other: "Sizes") -> "Sizes":
        """Of the sums of one coefficient from each set."""
        typical = math.sqrt(self.typical * self.typical + other.typical * other.typical)
        small = min(self.small, other.small)
        largest, octaves = self.largest + other.largest, self.octaves + other.octaves
        return Sizes(largest, small, typical, self.mean + other.mean, False, octaves)
