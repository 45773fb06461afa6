"""Coefficients as integers, which make energies exact, sums associative and drift impossible."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pytemper.core.arrays import Array, Floats, Ints
from pytemper.kernels.spins import limb_bits
from pytemper.parallel.world import World
from pytemper.spins.sizes import Octaves, Sizes

LIMB: int = 2**limb_bits
# The sizes of one site's terms add up to at most this many units.
SITE_UNITS = 2**29
# A second limb is used if small coefficients would have fewer units than this.
FEWEST_UNITS = 2**14
# Rounding errors may be up to this share of a temperature.
TOLERANCE = 2**-8
# Coefficients are of different orders if this many octaves between them are empty.
GAP = 12


def unit_for(largest_site: float) -> float:
    """The finest unit, a power of two, if the sizes of a site's terms add up to at most this."""
    return math.ldexp(1 / SITE_UNITS, math.frexp(max(largest_site, 1e-100))[1])


@dataclass(frozen=True)
class Resolution:
    """What two limbs, and an energy in double precision, can resolve of a model's `terms`."""

    terms: Octaves
    sites: int
    step: float  # the unit of the low limb

    @property
    def _error(self) -> float:
        """Of one term. The total energy's is shared out as that of a sum of independent terms."""
        return max(self.step, 2**-53 * self.terms.total / math.sqrt(self.sites))

    @cached_property
    def floor(self) -> float:
        """Coefficients under this size are too coarsely held to be relied on."""
        return max(
            16 * self.step,
            2**-46 * self.terms.total / math.sqrt(self.sites),
            2**-40 * self.terms.largest(),
        )

    def has_weak_class(self, some: Octaves, unit: float) -> bool:
        """Whether one limb is too coarse for some terms that stand apart below the others.

        The few small values of a continuous distribution do not stand apart.
        """
        return some.count(self.floor, 2**8 * unit) > some.count(2**8 * unit, FEWEST_UNITS * unit)

    def check(self, decisive: Octaves) -> None:
        """Refuse a model if more than a few of its terms are lost beside far larger ones.

        The `decisive` terms are the bonds, and the fields on spins that have none. Other fields
        that are lost are taken for rounding noise, unless they would matter at T = 1.
        """
        floor = self.floor
        # Sizes that fall off smoothly to nothing, as with distance, leave no such gap.
        apart = self.terms.widest_gap(floor) > GAP
        mostly = decisive.count(0, floor) > decisive.count(floor, 2**GAP * floor)
        if apart and mostly and self._many_are_lost(decisive):
            self._refuse("")
        if self._many_are_lost(self.terms) and self._matter_at(1):
            self._refuse("")

    def check_temperature(self, temperature: float) -> None:
        """Refuse to run no hotter than this, if even a few lost terms would matter there."""
        if temperature > 0 and self._matter_at(temperature):
            self._refuse(f" at T = {temperature:g}")

    def _many_are_lost(self, some: Octaves) -> bool:
        lost, every = some.count(0, self.floor), some.count(0, math.inf)
        return lost > every / 8 and (lost > 8 or lost >= every / 2)

    def _matter_at(self, temperature: float) -> bool:
        return min(self.terms.largest(self.floor), self._error) > TOLERANCE * temperature

    def _refuse(self, where: str) -> None:
        World().refuse(
            f"couplings and fields differ too much in size{where}: those of about "
            f"{self.terms.largest(self.floor):.0e} would be lost to rounding beside those of about "
            f"{self.terms.largest():.0e}. A ratio of 1e6 is enough to pin a spin or a bond"
        )


@dataclass(frozen=True)
class FixedPoint:
    """A coefficient is `unit` (high limb + `fine` low limb).

    With no limbs every bond is +-`unit`, and any field is +-`fine` units.
    """

    unit: float
    limbs: int
    fine: float
    resolution: Resolution
    exact: bool = False  # known to round nothing

    @classmethod
    def for_lattice(
        cls, degree: int, bonds: Sizes, field: Sizes, terms: Octaves, sites: int, grid: float
    ) -> Self:
        """For sites with `degree` bonds and a field, all multiples of `grid` if that is not 0."""
        unit = unit_for(degree * bonds.largest + field.largest)
        resolution = Resolution(terms, sites, unit / LIMB)
        coarse = unit > grid and any(
            each.small < FEWEST_UNITS * unit or resolution.has_weak_class(each.octaves, unit)
            for each in (bonds, field)
        )
        return cls(unit, 1 + coarse, 1 / LIMB, resolution, unit <= grid)

    @classmethod
    def for_graph(
        cls, largest_site: float, degree: int, couplings: Floats, field: Floats, small: float
    ) -> Self:
        """For nodes of up to `degree` edges, each given from both ends; `small` must be held well.

        The low limbs of a node's terms must add up within 32 bits too, which sets their unit.
        """
        unit, fine = unit_for(largest_site), 2 ** (degree + 1).bit_length() / SITE_UNITS
        kinds = Octaves.of(couplings) * 0.5, Octaves.of(field)
        resolution = Resolution(kinds[0] + kinds[1], len(field), unit * fine)
        coarse = small < FEWEST_UNITS * unit
        coarse = coarse or any(resolution.has_weak_class(each, unit) for each in kinds)
        rounds = coarse and any((np.rint(x / unit) * unit != x).any() for x in (couplings, field))
        return cls(unit, 1 + rounds, fine, resolution)

    def sizes(self, terms: Array) -> NDArray[np.int32]:
        """For lattices, which keep signs apart: the [limb, ...] sizes of coefficients."""
        sizes = np.abs(terms, dtype=float)
        sizes *= LIMB ** (self.limbs - 1) / self.unit
        np.rint(sizes, out=sizes)
        if self.limbs == 1:
            return sizes.astype(np.int32)[None]
        return np.array(np.divmod(sizes.astype(np.int64), LIMB), np.int32)

    def signed(self, terms: Floats) -> NDArray[np.int32]:
        """For graphs: coefficients as [term, limb], where either limb may be negative."""
        limbs, rest = np.empty((len(terms), self.limbs), np.int32), terms / self.unit
        for limb in limbs.T:
            np.rint(rest, out=limb, casting="unsafe")
            rest -= limb
            rest /= self.fine
        return limbs

    def precise_sums(self, values: Floats) -> Ints:
        """Sums of [sample, ...] values to double precision, as [2, sample] integers."""
        steps = np.rint(values * (LIMB / 16 / self.unit)).astype(np.int64)
        return np.array(np.divmod(steps.reshape(len(values), -1), LIMB)).sum(2)

    def from_precise_sums(self, sums: Ints) -> Floats:
        return (sums[0] + sums[1] / LIMB) * (16 * self.unit)
