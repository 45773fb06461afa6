"""A lattice's couplings and fields: given or drawn, any box of them at a time."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pytemper.core.arrays import Array, Floats, Ints
from pytemper.core.model import Scales
from pytemper.kernels import numerics
from pytemper.kernels.purposes import Purpose
from pytemper.spins.fixed_point import FixedPoint, Resolution
from pytemper.spins.geometry import Geometry
from pytemper.spins.packing import Spins, Words
from pytemper.spins.scales import COLD
from pytemper.spins.sizes import Octaves, Sizes

# Generated normals lie on this grid, so that fixed point holds them exactly.
GRID = 2.0**-20


@dataclass(frozen=True, eq=False)
class Hamiltonian:
    """The energy of each sample of a `Lattice`, from that class's checked options.

    An array of couplings has entries beyond the ends of open axes. Nothing here depends on them.
    """

    geometry: Geometry
    couplings: Any
    field: Any
    samples: int
    seed: int
    negative_share: float
    mean: float
    random_field: float
    field_distribution: str

    @property
    def family(self) -> str:
        return self.couplings if isinstance(self.couplings, str) else "array"

    @property
    def has_field(self) -> bool:
        return self._field_sizes.largest > 0

    @property
    def samples_differ(self) -> bool:
        mixed = self.family == "bimodal" and 0 < self.negative_share < 1
        return mixed or self.family == "gaussian" or self.random_field > 0

    @cached_property
    def disordered(self) -> bool:
        varied = self.family == "array" and bool(np.ptp(self._given_bonds()))
        return self.samples_differ or bool(np.ptp(self.field)) or varied

    def _given_bonds(self) -> Floats:
        closed = all(self.geometry.periodic)
        return self.couplings if closed else self.couplings[self.geometry.is_bond()]

    @cached_property
    def _bond_sizes(self) -> Sizes:
        if self.family == "array":
            return Sizes.of(self._given_bonds())
        if self.family == "gaussian":
            return Sizes.normal(self.mean, 1)
        mean = 1 if self.family == "ferro" else 1 - 2 * self.negative_share
        return replace(Sizes.of(np.ones(1)), mean=mean)

    @cached_property
    def _field_sizes(self) -> Sizes:
        given = Sizes.of(np.asarray(self.field))
        if self.field_distribution == "bimodal" and self.random_field and not given.largest:
            return replace(Sizes.of(np.array(self.random_field)), mean=0)
        return given + Sizes.normal(0, self.random_field) if self.random_field else given

    @cached_property
    def fixed_point(self) -> FixedPoint:
        geometry, bonds, field = self.geometry, self._bond_sizes, self._field_sizes
        terms = bonds.octaves * geometry.links + field.octaves * geometry.sites
        closed, weak = all(geometry.periodic), field.equal and field.largest <= bonds.largest
        # In up to three dimensions the +-J kernel has one spare term, used for a weak field of
        # one size or for padding at an open boundary.
        plain, spare = closed and not self.has_field, (closed and weak) or not self.has_field
        if bonds.equal and (plain or (spare and geometry.ndim < 4)):
            resolution = Resolution(terms, geometry.sites, 0)
            return FixedPoint(bonds.largest, 0, field.largest / bonds.largest, resolution, True)
        grid = GRID if self.family != "array" and not self.has_field else 0
        return FixedPoint.for_lattice(2 * geometry.ndim, bonds, field, terms, geometry.sites, grid)

    def check_resolution(self) -> None:
        """Refuse coefficients that differ too much in size."""
        bonds: Octaves = self._bond_sizes.octaves * self.geometry.links
        unbonded = max(0, self.geometry.sites - 2 * bonds.count(0, math.inf))  # at least
        self.fixed_point.resolution.check(bonds + self._field_sizes.octaves * unbonded)

    @cached_property
    def scales(self) -> Scales:
        bonds, field, degree = self._bond_sizes, self._field_sizes, 2 * self.geometry.ndim
        coupled = math.sqrt(degree) * bonds.typical
        felt = min(field.typical, 3 * coupled or math.inf)  # a stronger field only pins its spin
        local = math.sqrt(coupled * coupled + felt * felt) or bonds.largest or field.largest or 1.0
        ordering = (degree - 1) * abs(bonds.mean)  # above the Bethe estimate of a ferromagnet's Tc
        weak = max(bonds.small, self.fixed_point.resolution.floor)
        return Scales(
            frozen=min(local / (10 if bonds.equal and not felt else 25), 6 * weak),
            cold=COLD * local,
            plain=max(local, ordering),
            reheat=max((0.7 if self.geometry.ndim < 3 else 0.55) * local, 0.8 * ordering),
            hot=max(local, ordering),
        )

    def bonds(self, box: Sequence[range], samples: range) -> Array:
        """The [axis, sample, *box] forward couplings. Coordinates wrap around."""
        coordinates = self._coordinates(box)
        shape = (self.geometry.ndim, len(samples), *map(len, box))
        bonds: Array
        if self.family == "array":
            bonds = np.moveaxis(_cut(self.couplings, coordinates), -1, 0)[:, None]
        elif self.family == "ferro":
            bonds = np.ones(shape, np.int8)
        elif self.family == "bimodal":
            bonds = _signs(self._draw(Purpose.BOND, coordinates, samples), self.negative_share)
        else:
            normals = self._draw(Purpose.BOND, coordinates, samples, gaussian=True).astype(float)
            bonds = np.rint((normals + self.mean) * (1 / GRID)) * GRID
        bonds = np.broadcast_to(bonds, shape)
        if not all(self.geometry.periodic):
            bonds = bonds.copy()
            for axis, side in enumerate(self.geometry.shape):
                if not self.geometry.periodic[axis]:
                    np.moveaxis(bonds[axis], axis + 1, 0)[coordinates[axis] == side - 1] = 0
        return bonds

    def fields(self, box: Sequence[range], samples: range) -> Floats:
        """The [sample, *box] fields."""
        coordinates = self._coordinates(box)
        fields = _cut(self.field, coordinates) if np.ndim(self.field) else self.field
        if self.random_field:
            gaussian = self.field_distribution == "gaussian"
            draws = self._draw(Purpose.FIELD, coordinates, samples, gaussian)[0]
            draws = draws if gaussian else _signs(draws, 0.5)
            fields = fields + self.random_field * draws.astype(float)
        return np.broadcast_to(fields, (len(samples), *map(len, box)))

    def _coordinates(self, box: Sequence[range]) -> list[Ints]:
        return [
            np.arange(r.start, r.stop) % side
            for r, side in zip(box, self.geometry.shape, strict=True)
        ]

    def _draw(
        self, purpose: Purpose, at: list[Ints], samples: range, gaussian: bool = False
    ) -> Array:
        # The shape is in the key so that the sizes of a study have independent disorder.
        key = hashlib.sha256(repr((self.seed, self.geometry.shape)).encode()).digest()[:8]
        rows = np.zeros(1, np.int64)
        for x, side in zip(at[:-1], self.geometry.shape, strict=False):
            rows = (rows[:, None] * side + x).ravel()
        draws = numerics.random_words(
            int.from_bytes(key),
            purpose,
            rows.astype(np.uint64),
            at[-1].astype(np.uint32),
            np.arange(samples.start, samples.stop, dtype=np.uint32),
            self.geometry.ndim if purpose == Purpose.BOND else 1,
            gaussian,
        )
        return draws.reshape(-1, len(samples), *map(len, at))

    def precise_energy(self, box: Sequence[range], samples: range, spins: Spins) -> Ints:
        """The energy of a box by the unrounded coefficients, as `FixedPoint.precise_sums`.

        `spins` is [sample, *box], with one more plane at the end of each axis.
        """
        inside = (slice(None), *(slice(len(r)) for r in box))
        local = np.array(self.fields(box, samples))
        for axis, bonds in enumerate(self.bonds(box, samples), 1):
            local += bonds * spins[(*inside[:axis], slice(1, None), *inside[axis + 1 :])]
        return self.fixed_point.precise_sums(-local * spins[inside])


def _signs(words: Words, negative_share: float) -> Spins:
    return (1 - 2 * (words < round(negative_share * 2**32)).view(np.int8)).astype(np.int8)


def _cut(values: Floats, coordinates: list[Ints]) -> Floats:
    """values[np.ix_(*coordinates)], narrowest axis first, since that is many times faster."""
    for axis in sorted(
        range(len(coordinates)), key=lambda a: len(coordinates[a]) / values.shape[a]
    ):
        values = values.take(coordinates[axis], axis)
    return values
