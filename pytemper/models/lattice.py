"""Ising spins on a lattice: its options, and its couplings and fields."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pytemper import checks
from pytemper.kernels import compiled
from pytemper.models.base import Model, Request, Scales, Space, Walkers
from pytemper.models.blocks import BlockWalkers
from pytemper.models.ensemble import EnsembleWalkers
from pytemper.models.fixed_point import FixedPoint, Sizes
from pytemper.models.spins import check_spins, ladder_length
from pytemper.parallel.world import World

MOST_SITES = 2**36
MOST_SAMPLES = 2**24
# Generated normals lie on this grid, so that fixed point holds them exactly.
GRID = 2.0**-20
# A lattice under both sizes leaves a word's bits mostly empty, and a sweep of it is shorter than
# a message. Its ladder runs in the lanes of one core instead.
SMALL_SIDE, SMALL_SITES = 16, 2048


@dataclass(frozen=True, eq=False)
class Lattice(Model, Space):
    """Spins of +-1 in 1 to 4 dimensions, with E = -sum J s_i s_j - sum h s_i.

    `couplings` is "ferro", "bimodal" (-1 with probability `negative_share`, else +1), "gaussian"
    (of variance 1 about `mean`), or an array of shape (*shape, ndim) whose entry [x, a] joins
    site x to the next along axis a. The field is `field`, a number or an array of `shape`, plus
    `random_field` times a draw from `field_distribution`. An axis that is not `periodic` has no
    bond from its last plane to its first. `seed` gives `samples` realisations of the disorder.
    """

    kind: ClassVar[str] = "lattice"
    has_cluster_moves: ClassVar[bool] = True

    shape: tuple[int, ...]
    couplings: Any = "bimodal"
    field: Any = 0.0
    samples: int = 1
    seed: int = 0
    _: KW_ONLY
    negative_share: float = 0.5
    mean: float = 0.0
    random_field: float = 0.0
    field_distribution: str = "gaussian"
    periodic: Any = True

    def __post_init__(self) -> None:
        checks.settle(
            self,
            shape=_check_shape,
            couplings=self._check_couplings,
            field=self._check_field,
            samples=partial(checks.whole, high=MOST_SAMPLES),
            seed=checks.seed,
            negative_share=partial(checks.real, low=0, high=1),
            mean=checks.real,
            random_field=checks.not_negative,
            field_distribution=partial(checks.choice, known=("gaussian", "bimodal")),
            periodic=self._check_periodic,
        )
        if self.negative_share != 0.5 and self.family != "bimodal":
            raise ValueError('negative_share applies only to couplings="bimodal"')
        if self.mean != 0 and self.family != "gaussian":
            raise ValueError('mean applies only to couplings="gaussian"')

    def _check_couplings(self, name: str, value: Any) -> Any:
        if isinstance(value, str):
            return checks.choice(name, value, ("ferro", "bimodal", "gaussian"))
        return _check_array(name, value, (*self.shape, self.ndim))

    def _check_field(self, name: str, value: Any) -> Any:
        if isinstance(value, str) or not np.iterable(value):
            return checks.real(name, value)
        return _check_array(name, value, self.shape)

    def _check_periodic(self, name: str, value: Any) -> tuple[bool, ...]:
        flags = checks.items(name, value) if np.ndim(value) else [value] * self.ndim
        if len(flags) != self.ndim:
            raise ValueError(f"{name} has {len(flags)} entries for {self.ndim} axes")
        return tuple(checks.flag(name, flag) for flag in flags)

    def check_state(self, state: Any) -> NDArray[np.int8]:
        """One state or a stack: one for each sample of an ensemble, else dealt to the walkers."""
        states = check_spins(state, self.shape)
        if self.samples > 1 and len(states) not in (1, self.samples):
            raise ValueError(f"initial_state has {len(states)} states for {self.samples} samples")
        return states

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def sites(self) -> int:
        return math.prod(self.shape)

    @property
    def links(self) -> int:
        """The number of bonds."""
        ends = zip(self.shape, self.periodic, strict=True)
        return sum(self.sites - (0 if wraps else self.sites // side) for side, wraps in ends)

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
        return self.samples_differ or bool(np.ptp(self.field)) or self._varied_array

    @property
    def _varied_array(self) -> bool:
        return self.family == "array" and bool(np.ptp(self.couplings))

    @property
    def suits_cluster_moves(self) -> bool:
        return self.ndim == 2 and self.sites <= 64 * 64

    @property
    def default_sweeps(self) -> int:
        return min(max(2**30 // (self.sites * -(-self.samples // 32)), 2000), 100_000)

    @property
    def measure_every(self) -> int:
        return 20 if self.samples > 1 else 10

    @cached_property
    def _bond_sizes(self) -> Sizes:
        if self.family == "array":
            return Sizes.of(self.couplings)
        if self.family == "gaussian":
            return Sizes.normal(self.mean, 1)
        return Sizes(1, 1, 1, 1 if self.family == "ferro" else 1 - 2 * self.negative_share, True)

    @cached_property
    def _field_sizes(self) -> Sizes:
        given = Sizes.of(np.asarray(self.field))
        if self.field_distribution == "bimodal" and self.random_field and not given.largest:
            return replace(Sizes.of(np.array(self.random_field)), mean=0)
        return given + Sizes.normal(0, self.random_field) if self.random_field else given

    @cached_property
    def fixed_point(self) -> FixedPoint:
        bonds = self._bond_sizes
        field, closed = self._field_sizes, all(self.periodic)
        weak = field.equal and field.largest <= bonds.largest
        # Bits alone can hold one more term: a weak field of one size, or the want of a bond.
        plain, extra = closed and not self.has_field, (closed and weak) or not self.has_field
        if bonds.equal and (plain or (extra and self.ndim < 4)):
            return FixedPoint(bonds.largest, 0, True, field.largest / bonds.largest)
        grid = GRID if self.family != "array" and not self.has_field else 0
        return FixedPoint.choose(2 * self.ndim, bonds, self._field_sizes, grid)

    @cached_property
    def scales(self) -> Scales:
        bonds, field, degree = self._bond_sizes, self._field_sizes, 2 * self.ndim
        coupled = math.sqrt(degree) * bonds.typical
        pull = min(field.typical, 3 * coupled or math.inf)  # a stronger field only pins its spin
        local = math.sqrt(coupled * coupled + pull * pull) or bonds.largest or field.largest or 1.0
        ordering = (degree - 1) * abs(bonds.mean)  # above the Bethe estimate of a ferromagnet's Tc
        return Scales(
            frozen=min(local / (10 if bonds.equal and not pull else 25), 6 * bonds.small),
            cold=0.4 * local,
            plain=max(local, ordering),
            reheat=max((0.7 if self.ndim < 3 else 0.55) * local, 0.8 * ordering),
            hot=max(local, ordering),
        )

    def ladder_length(self, t_min: float, t_max: float) -> float:
        return ladder_length(self.sites, self.scales, t_min, t_max)

    def coefficients(self, sample: int = 0) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """One sample's couplings and field, as arrays that `Lattice` accepts."""
        sample = checks.whole("sample", sample, 0, self.samples - 1)
        box, samples = [range(side) for side in self.shape], range(sample, sample + 1)
        bonds = np.moveaxis(self.bonds(box, samples)[:, 0], 0, -1)
        return bonds.astype(float, order="C"), np.array(self.fields(box, samples)[0])

    def energy(self, state: Any, sample: int = 0) -> float:
        """The total energy of a state of +-1 spins."""
        couplings, field = self.coefficients(sample)
        spins = checks.array("state", state)
        if spins.shape != self.shape:
            raise ValueError(f"state has shape {spins.shape}, not {self.shape}")
        for axis in range(self.ndim):
            field += couplings[..., axis] * np.roll(spins, -1, axis)
        return -float((field * spins).sum())

    def bonds(self, box: Sequence[range], samples: range) -> NDArray[Any]:
        """The [axis, sample, *box] forward couplings. Coordinates wrap around."""
        coordinates = self._coordinates(box)
        shape = (self.ndim, len(samples), *map(len, box))
        bonds: NDArray[Any]
        if self.family == "array":
            bonds = np.moveaxis(_cut(self.couplings, coordinates), -1, 0)[:, None]
        elif self.family == "ferro":
            bonds = np.ones(shape, np.int8)
        elif self.family == "bimodal":
            bonds = _signs(self._draw("bond", coordinates, samples), self.negative_share)
        else:
            normals = self._draw("bond", coordinates, samples, gaussian=True).astype(float)
            bonds = np.rint((normals + self.mean) * (1 / GRID)) * GRID
        bonds = np.broadcast_to(bonds, shape)
        if not all(self.periodic):
            bonds = bonds.copy()
            for axis, side in enumerate(self.shape):
                if not self.periodic[axis]:
                    np.moveaxis(bonds[axis], axis + 1, 0)[coordinates[axis] == side - 1] = 0
        return bonds

    def fields(self, box: Sequence[range], samples: range) -> NDArray[np.float64]:
        """The [sample, *box] fields."""
        coordinates = self._coordinates(box)
        fields = _cut(self.field, coordinates) if np.ndim(self.field) else self.field
        if self.random_field:
            gaussian = self.field_distribution == "gaussian"
            draws = self._draw("field", coordinates, samples, gaussian)[0]
            draws = draws if gaussian else _signs(draws, 0.5)
            fields = fields + self.random_field * draws.astype(float)
        return np.broadcast_to(fields, (len(samples), *map(len, box)))

    def _coordinates(self, box: Sequence[range]) -> list[NDArray[np.int64]]:
        return [np.arange(r.start, r.stop) % side for r, side in zip(box, self.shape, strict=True)]

    def _draw(
        self, purpose: str, at: list[NDArray[np.int64]], samples: range, gaussian: bool = False
    ) -> NDArray[Any]:
        # The shape is in the key so that the sizes of a study have independent disorder.
        key = hashlib.sha256(repr((self.seed, self.shape)).encode()).digest()[:8]
        rows = np.zeros(1, np.int64)
        for x, side in zip(at[:-1], self.shape, strict=False):
            rows = (rows[:, None] * side + x).ravel()
        draws = compiled.random_words(
            int.from_bytes(key),
            compiled.purposes[purpose],
            rows.astype(np.uint64),
            at[-1].astype(np.uint32),
            np.arange(samples.start, samples.stop, dtype=np.uint32),
            self.ndim if purpose == "bond" else 1,
            gaussian,
        )
        return draws.reshape(-1, len(samples), *map(len, at))

    def _engine(self, request: Request) -> type[BlockWalkers] | type[EnsembleWalkers]:
        ladder = request.rungs > 1 and not request.stashing
        small = max(self.shape) < SMALL_SIDE and self.sites < SMALL_SITES
        return EnsembleWalkers if self.samples > 1 or (small and ladder) else BlockWalkers

    def useful_ranks(self, request: Request, ranks: int) -> int:
        return self._engine(request).useful_ranks(self, request, ranks)

    def memory(self, request: Request, ranks: int) -> int:
        return self._engine(request).memory(self, request, ranks)

    def walkers(self, request: Request, world: World) -> Walkers:
        return self._engine(request)(self, request, world)


def _check_shape(name: str, value: Any) -> tuple[int, ...]:
    sides = checks.items(name, value)
    if not 1 <= len(sides) <= 4:
        raise ValueError(f"{name} must have 1 to 4 sides, not {len(sides)}")
    shape = tuple(checks.whole(f"each side of {name}", side, 2, 2**31) for side in sides)
    if math.prod(shape) > MOST_SITES:
        raise ValueError(
            f"{name} {shape} is too large for memory: {math.prod(shape):.3g} sites, "
            f"and the limit is {MOST_SITES:.3g}"
        )
    return shape


def _check_array(name: str, value: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    values = checks.array(name, value)
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {values.shape}")
    return values


def _signs(words: NDArray[np.uint32], negative_share: float) -> NDArray[np.int8]:
    return (1 - 2 * (words < round(negative_share * 2**32)).view(np.int8)).astype(np.int8)


def _cut(values: NDArray[np.float64], coordinates: list[NDArray[np.int64]]) -> NDArray[np.float64]:
    """values[np.ix_(*coordinates)], narrowest axis first, since that is many times faster."""
    for axis in sorted(
        range(len(coordinates)), key=lambda a: len(coordinates[a]) / values.shape[a]
    ):
        values = values.take(coordinates[axis], axis)
    return values
