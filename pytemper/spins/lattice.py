"""Ising spins on a lattice: the options, and the choice of an engine to run them."""

import math
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from pytemper import checks
from pytemper.core.arrays import Floats
from pytemper.core.model import Capability, Chain, Landscape, Model, Parts, Scales, Traits
from pytemper.core.walkers import Request
from pytemper.parallel.world import World
from pytemper.spins import parts
from pytemper.spins.couplings import Hamiltonian
from pytemper.spins.engines.ensemble import EnsembleWalkers
from pytemper.spins.engines.torus import TorusWalkers
from pytemper.spins.geometry import Geometry
from pytemper.spins.packing import Spins, check_spins
from pytemper.spins.population import SpinPopulation
from pytemper.spins.scales import ladder_length

MOST_SITES = 2**36
MOST_SAMPLES = 2**24
# A lattice under both sizes leaves a word's bits mostly empty, and a sweep of it is shorter than
# a message. Its ladder runs in the lanes of one core instead.
SMALL_SIDE, SMALL_SITES = 16, 2048


@dataclass(frozen=True, eq=False)
class Lattice(Model):
    """Spins of +-1 in 1 to 4 dimensions, with E = -sum J s_i s_j - sum h s_i.

    `couplings` is "ferro", "bimodal" (-1 with probability `negative_share`, else +1), "gaussian"
    (of variance 1 about `mean`), or an array of shape (*shape, ndim) whose entry [x, a] joins
    site x to the next along axis a. The field is `field`, a number or an array of `shape`, plus
    `random_field` times a draw from `field_distribution`. An axis that is not `periodic` has no
    bond from its last plane to its first, and an array's entries for those bonds are ignored.
    `seed` gives `samples` realisations of the disorder.
    """

    kind: ClassVar[str] = "lattice"
    result_kind: ClassVar[str] = kind
    independent_chains: ClassVar[bool] = False
    capabilities: ClassVar[frozenset[Capability]] = frozenset(
        {
            Capability.EXCHANGE,
            Capability.STASH,
            Capability.QUENCH,
            Capability.MERGE,
            Capability.CLUSTER_MOVES,
            Capability.POPULATE,
        }
    )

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
        checks.apply(
            self,
            shape=_check_shape,
            periodic=self._check_periodic,
            couplings=self._check_couplings,
            field=self._check_field,
            samples=partial(checks.whole, high=MOST_SAMPLES),
            seed=checks.seed,
            negative_share=partial(checks.real, low=0, high=1),
            mean=checks.real,
            random_field=checks.not_negative,
            field_distribution=partial(checks.choice, known=("gaussian", "bimodal")),
        )
        if self.negative_share != 0.5 and self.family != "bimodal":
            raise ValueError('negative_share applies only to couplings="bimodal"')
        if self.mean != 0 and self.family != "gaussian":
            raise ValueError('mean applies only to couplings="gaussian"')

    def _check_couplings(self, name: str, value: Any) -> Any:
        if isinstance(value, str):
            return checks.choice(name, value, ("ferro", "bimodal", "gaussian"))
        shape = (*self.shape, self.ndim)
        if all(self.periodic):
            return _check_array(name, value, shape)
        return _check_with_filler(name, value, self.geometry)

    def _check_field(self, name: str, value: Any) -> Any:
        if isinstance(value, str) or not np.iterable(value):
            return checks.real(name, value)
        return _check_array(name, value, self.shape)

    def _check_periodic(self, name: str, value: Any) -> tuple[bool, ...]:
        flags = checks.items(name, value) if np.ndim(value) else [value] * self.ndim
        if len(flags) != self.ndim:
            raise ValueError(f"{name} has {len(flags)} entries for {self.ndim} axes")
        return tuple(checks.flag(name, flag) for flag in flags)

    def check_state(self, state: Any) -> Spins:
        """One state or a stack: one for each sample of an ensemble, else dealt to the walkers."""
        states = check_spins(state, self.shape)
        if self.samples > 1 and len(states) not in (1, self.samples):
            raise ValueError(f"initial_state has {len(states)} states for {self.samples} samples")
        return states

    @property
    def geometry(self) -> Geometry:
        return Geometry(self.shape, self.periodic)

    @cached_property
    def hamiltonian(self) -> Hamiltonian:
        options = (getattr(self, each.name) for each in fields(Hamiltonian))
        return Hamiltonian(*options)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def sites(self) -> int:
        return self.geometry.sites

    @property
    def links(self) -> int:
        """The number of bonds."""
        return self.geometry.links

    @property
    def family(self) -> str:
        """The name of the couplings' distribution, or "array"."""
        return self.hamiltonian.family

    @property
    def has_field(self) -> bool:
        return self.hamiltonian.has_field

    @property
    def samples_differ(self) -> bool:
        return self.hamiltonian.samples_differ

    @property
    def disordered(self) -> bool:
        return self.hamiltonian.disordered

    @property
    def scales(self) -> Scales:
        return self.hamiltonian.scales

    @cached_property
    def traits(self) -> Traits:
        words = self.sites * -(-self.samples // 32)
        return Traits(
            default_sweeps=min(max(2**30 // words, 2000), 100_000),
            measure_every=20 if self.samples > 1 else 10,
            swap_every=10,
            disordered=self.disordered,
            cluster_moves_pay=self.ndim == 2 and self.sites <= 64 * 64,
            cheap_quenches=True,
        )

    def coefficients(self, sample: int = 0) -> tuple[Floats, Floats]:
        """One sample's couplings and field, as arrays that `Lattice` accepts."""
        sample = checks.whole("sample", sample, 0, self.samples - 1)
        box, samples = self.geometry.box, range(sample, sample + 1)
        bonds = np.moveaxis(self.hamiltonian.bonds(box, samples)[:, 0], 0, -1)
        return bonds.astype(float, order="C"), np.array(self.hamiltonian.fields(box, samples)[0])

    def energy(self, state: Any, sample: int = 0) -> float:
        """The total energy of a state of +-1 spins."""
        couplings, field = self.coefficients(sample)
        spins = checks.array("state", state)
        if spins.shape != self.shape:
            raise ValueError(f"state has shape {spins.shape}, not {self.shape}")
        for axis in range(self.ndim):
            field += couplings[..., axis] * np.roll(spins, -1, axis)
        return -float((field * spins).sum())

    def useful_ranks(self, request: Request, ranks: int) -> int:
        return _engine(self.hamiltonian, request).useful_ranks(self.hamiltonian, request, ranks)

    def memory(self, request: Request, ranks: int) -> int:
        return _engine(self.hamiltonian, request).memory(self.hamiltonian, request, ranks)

    def population(self, world: World) -> SpinPopulation:
        return SpinPopulation(self, in_rungs=True)

    def landscape(self, chain: Chain | None) -> Landscape:
        self.hamiltonian.check_resolution()
        return _Landscape(self.hamiltonian)


@dataclass(frozen=True)
class _Landscape(Landscape):
    hamiltonian: Hamiltonian

    @property
    def scales(self) -> Scales:
        return self.hamiltonian.scales

    def ladder_length(self, t_min: float, t_max: float) -> float:
        return ladder_length(self.hamiltonian.geometry.sites, self.scales, t_min, t_max)

    def parts(self, request: Request, world: World) -> Parts:
        walkers = _engine(self.hamiltonian, request)(self.hamiltonian, request, world)
        return parts.of_lattice(walkers, request)


def _engine(hamiltonian: Hamiltonian, request: Request) -> type[TorusWalkers | EnsembleWalkers]:
    geometry, ladder = hamiltonian.geometry, request.rungs > 1 and not request.stashing
    small = (
        request.population or max(geometry.shape) < SMALL_SIDE
    ) and geometry.sites < SMALL_SITES
    return EnsembleWalkers if hamiltonian.samples > 1 or (small and ladder) else TorusWalkers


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


def _check_array(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    values = checks.array(name, value)
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {values.shape}")
    return values


def _check_with_filler(name: str, value: Any, geometry: Geometry) -> Floats:
    """Couplings as given. Entries that stand for no bond may be anything, and may be masked."""
    shape = (*geometry.shape, geometry.ndim)
    try:
        given = _masked_array(value)
    except (ValueError, TypeError):
        return _check_array(name, value, shape)  # which says what is wrong
    if given.shape != shape or given.dtype.kind not in "iuf":
        return _check_array(name, given.data, shape)
    bonds = given.copy().soften_mask()
    bonds[~geometry.is_bond()] = 0  # which also unmasks them
    checks.array(name, checks.unmasked(name, bonds))
    values = np.array(given.data, float, order="C")
    values.flags.writeable = False
    return values


def _masked_array(value: Any) -> "np.ma.MaskedArray[Any, Any]":
    """With the masks of arrays at any depth of nested lists, most of which NumPy would drop."""
    if isinstance(value, list | tuple) and _has_masks(value):
        return np.ma.stack([_masked_array(item) for item in value])
    return np.asanyarray(value).view(np.ma.MaskedArray)


def _has_masks(value: Any) -> bool:
    """Whether there is a masked array or entry in these nested lists."""
    if isinstance(value, list | tuple):
        return any(map(_has_masks, value))
    return isinstance(value, np.ma.MaskedArray)
