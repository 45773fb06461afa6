"""Coefficients as integers, which make energies exact, sums associative and drift impossible."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.kernels import compiled

LIMB = 2**compiled.limb_bits
# The sizes of one site's terms add up to at most this many units.
SITE_UNITS = 2**29
# A second limb is used if small coefficients would have fewer units than this.
FEWEST_UNITS = 2**14
LARGEST_NORMAL = 6.6


@dataclass(frozen=True)
class Sizes:
    """How large a set of coefficients is."""

    largest: float
    small: float  # the first percentile of those that are not zero
    typical: float  # the root mean square, with outliers clipped
    mean: float
    equal: bool  # all have the same size, which is not zero

    @classmethod
    def of(cls, values: NDArray[np.float64]) -> "Sizes":
        sizes = np.abs(values).ravel()
        largest = float(sizes.max())
        if largest == 0:
            return cls(0, math.inf, 0, 0, False)
        # Steps of the golden ratio never fall in with a pattern of the lattice.
        picks = (np.arange(16384) * 0.6180339887498949 % 1 * sizes.size).astype(int)
        some = values.ravel()[picks] if sizes.size > picks.size else values.ravel()
        ranked = np.sort(np.abs(some[some != 0])) if some.any() else np.array([largest])
        limit = 5 * ranked[len(ranked) * 3 // 4]
        some = np.clip(some, -limit, limit)
        typical = math.sqrt((some * some).mean())
        small = float(ranked[len(ranked) // 100])
        return cls(largest, small, typical, float(some.mean()), bool(sizes.min() == largest))

    @classmethod
    def normal(cls, mean: float, deviation: float) -> "Sizes":
        typical = math.sqrt(mean * mean + deviation * deviation)
        largest = abs(mean) + LARGEST_NORMAL * deviation
        return cls(largest, typical / 80 or math.inf, typical, mean, False)

    def __add__(self, other: "Sizes") -> "Sizes":
        typical = math.sqrt(self.typical * self.typical + other.typical * other.typical)
        small = min(self.small, other.small)
        return Sizes(self.largest + other.largest, small, typical, self.mean + other.mean, False)


@dataclass(frozen=True)
class FixedPoint:
    """A coefficient's size is `unit` (high limb + low limb / LIMB); without limbs, just `unit`."""

    unit: float
    limbs: int
    exact: bool  # known to round nothing
    pull: float = 0.0  # without limbs: the size of the field, in units

    @classmethod
    def choose(cls, degree: int, bonds: Sizes, field: Sizes, grid: float) -> "FixedPoint":
        """For sites with `degree` bonds and a field, all multiples of `grid` if that is not 0."""
        exponent = math.frexp(max(degree * bonds.largest + field.largest, 1e-100))[1]
        unit = math.ldexp(1 / SITE_UNITS, exponent)
        if unit <= grid:
            return cls(unit, 1, True)
        return cls(unit, 2 if min(bonds.small, field.small) < FEWEST_UNITS * unit else 1, False)

    def weights(self, terms: NDArray[Any]) -> NDArray[np.int32]:
        """The [limb, ...] sizes of coefficients."""
        sizes = np.abs(terms, dtype=float)
        sizes *= LIMB ** (self.limbs - 1) / self.unit
        np.rint(sizes, out=sizes)
        if self.limbs == 1:
            return sizes.astype(np.int32)[None]
        return np.array(np.divmod(sizes.astype(np.int64), LIMB), np.int32)

    def fine_sums(self, values: NDArray[np.float64]) -> NDArray[np.int64]:
        """Sums of [sample, ...] values to double precision, as [2, sample] integers."""
        fine = np.rint(values * (LIMB / 16 / self.unit)).astype(np.int64)
        return np.array(np.divmod(fine.reshape(len(values), -1), LIMB)).sum(2)

    def from_fine_sums(self, sums: NDArray[np.int64]) -> NDArray[np.float64]:
        return (sums[0] + sums[1] / LIMB) * (16 * self.unit)
