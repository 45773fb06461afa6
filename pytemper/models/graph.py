"""Ising spins on any graph: its options, and the form that the kernels take it in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pytemper import checks
from pytemper.models.base import Model, Request, Scales, Space, Walkers
from pytemper.models.net import GROUP, Net
from pytemper.models.nets import GraphWalkers
from pytemper.models.spins import check_spins, ladder_length
from pytemper.parallel.world import World

MOST_NODES = 10**8


@dataclass(frozen=True, eq=False)
class Graph(Model, Space):
    """Spins of +-1 with E = -sum couplings[k] s[i[k]] s[j[k]] - sum h s.

    Nodes count from 0, and repeated edges add up. `field` is a number, or an array with an entry
    for every node, which is also how to have nodes after the last that has an edge.
    """

    kind: ClassVar[str] = "graph"
    lanes: ClassVar[int] = GROUP
    samples = 1

    i: Any
    j: Any
    couplings: Any
    field: Any = 0.0

    def __post_init__(self) -> None:
        checks.settle(
            self, i=_check_ends, j=_check_ends, couplings=checks.array, field=checks.array
        )
        couplings = self.couplings if self.couplings.ndim else np.full(len(self.i), self.couplings)
        if not self.i.shape == self.j.shape == couplings.shape:
            shapes = f"{self.i.shape}, {self.j.shape} and {couplings.shape}"
            raise ValueError(f"i, j and couplings must be equally long, not of shapes {shapes}")
        if (loops := self.i == self.j).any():
            raise ValueError(f"edge {loops.argmax()} joins a node to itself: use the field")
        nodes = 1 + int(max(self.i.max(initial=-1), self.j.max(initial=-1)))
        field = self.field if self.field.ndim else np.full(nodes, self.field)
        if field.ndim != 1 or len(field) < max(nodes, 1):
            raise ValueError(f"field must have an entry for each of {max(nodes, 1)} or more nodes")
        object.__setattr__(self, "couplings", couplings)
        object.__setattr__(self, "field", field)

    @property
    def sites(self) -> int:
        return len(self.field)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.sites,)

    @cached_property
    def has_field(self) -> bool:
        return bool(self.field.any())

    @property
    def disordered(self) -> bool:
        return bool((self.couplings < 0).any() or self.field.min() < 0 < self.field.max())

    @property
    def measure_every(self) -> int:
        return 10

    @cached_property
    def net(self) -> Net:
        return Net(self.i, self.j, self.couplings, self.field)

    @property
    def default_sweeps(self) -> int:
        return min(max(10**9 // (self.sites + 2 * len(self.i)), 1000), 200 * self.sites, 100_000)

    def energy(self, state: Any) -> float:
        """The total energy of a state of +-1 spins, by these very coefficients."""
        spins = np.asarray(state, float)
        if spins.shape != self.shape:
            raise ValueError(f"state has shape {spins.shape}, not {self.shape}")
        bonds = self.couplings * spins[self.i] * spins[self.j]
        return 0.0 - float(bonds.sum() + (self.field * spins).sum())

    def contracted(self, blocks: NDArray[Any], spins: NDArray[np.float64]) -> "Graph":
        """The graph of flips of `spins` by whole blocks, given the block of each node."""
        net = self.net
        cut = np.flatnonzero(blocks[net.rows] < blocks[net.near])
        i, j = net.rows[cut], net.near[cut]
        couplings, field = net.couplings[cut] * spins[i] * spins[j], net.field * spins
        return Graph(blocks[i], blocks[j], couplings, np.bincount(blocks, field))

    def check_state(self, state: Any) -> NDArray[np.int8]:
        return check_spins(state, self.shape)

    @cached_property
    def scales(self) -> Scales:
        net = self.net
        local, frozen = net.local, net.local / 12
        if self.has_field and (gap := GraphWalkers.pair_gap(self)):
            frozen = gap / 4
        hot = max(local, net.ordering)
        return Scales(frozen, 0.4 * local, hot, 0.55 * local, hot)

    @property
    def constrained(self) -> bool:
        """Whether flips in pairs cost far less than single ones, as under a QUBO's penalties."""
        return self.scales.frozen < self.net.local / 12

    def ladder_length(self, t_min: float, t_max: float) -> float:
        return ladder_length(self.sites, self.scales, t_min, t_max)

    def useful_ranks(self, request: Request, ranks: int) -> int:
        """A search spreads its groups. The walkers of a sampler are all in one rank's lanes."""
        return min(ranks, request.chains // GROUP) if request.merging else 1

    def memory(self, request: Request, ranks: int) -> int:
        groups = -(-request.chains * request.rungs // (GROUP * ranks))
        return 100 * len(self.i) + self.sites * (60 + 160 * groups)

    def walkers(self, request: Request, world: World) -> Walkers:
        return GraphWalkers(self, request, world, self.constrained)


def _check_ends(name: str, value: Any) -> NDArray[np.int32]:
    ends = np.asarray(checks.unmasked(name, value))
    if ends.dtype.kind not in "iu":
        ends = checks.array(name, value)
        if (ends % 1).any():
            raise ValueError(f"{name} must hold whole numbers")
    if ends.ndim != 1:
        raise ValueError(f"{name} must be a list of nodes, not of shape {ends.shape}")
    if ends.size and not 0 <= ends.min() <= ends.max() < MOST_NODES:
        raise ValueError(f"{name} must hold nodes from 0 to {MOST_NODES - 1:,}")
    return ends.astype(np.int32)
