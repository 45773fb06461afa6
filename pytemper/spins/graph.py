"""Ising spins on any graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pytemper import checks
from pytemper.core.model import Capability, Chain, Landscape, Model, Parts, Scales, Traits
from pytemper.core.walkers import Request
from pytemper.parallel.world import World
from pytemper.spins import parts
from pytemper.spins.engines.graph import GROUP, GraphWalkers
from pytemper.spins.packing import Spins, check_spins
from pytemper.spins.population import SpinPopulation
from pytemper.spins.scales import COLD, ladder_length
from pytemper.spins.searches.annealing import pair_gap
from pytemper.spins.sparse_graph import EdgeList, SparseGraph

MOST_NODES = 10**8
FROZEN = 12  # next to nothing moves uphill at the typical local field over this


@dataclass(frozen=True, eq=False)
class Graph(Model):
    """Spins of +-1 with E = -sum couplings[k] s[i[k]] s[j[k]] - sum h s.

    Nodes count from 0, and repeated edges add up. `field` is a number, or an array with an entry
    for every node, which is also how to have nodes after the last that has an edge.
    """

    kind: ClassVar[str] = "graph"
    result_kind: ClassVar[str] = kind
    independent_chains: ClassVar[bool] = False
    capabilities: ClassVar[frozenset[Capability]] = frozenset(
        {
            Capability.EXCHANGE,
            Capability.STASH,
            Capability.QUENCH,
            Capability.EVOLVE,
            Capability.POPULATE,
        }
    )
    family: ClassVar[str] = "array"
    samples_differ: ClassVar[bool] = False

    i: Any
    j: Any
    couplings: Any
    field: Any = 0.0

    def __post_init__(self) -> None:
        checks.apply(self, i=_check_ends, j=_check_ends, couplings=checks.array, field=checks.array)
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
    def links(self) -> int:
        """The number of edges whose coupling is not zero."""
        return int(np.count_nonzero(self.couplings))

    @cached_property
    def has_field(self) -> bool:
        return bool(self.field.any())

    @cached_property
    def disordered(self) -> bool:
        return bool((self.couplings < 0).any() or self.field.min() < 0 < self.field.max())

    @cached_property
    def traits(self) -> Traits:
        sweeps = max(10**9 // (self.sites + 2 * self.links), 1000)
        return Traits(
            default_sweeps=min(sweeps, 100_000),
            search_sweeps=min(sweeps, 200 * self.sites, 100_000),
            measure_every=10,
            swap_every=10,
            lanes=GROUP,
            disordered=self.disordered,
            cheap_quenches=True,
        )

    @property
    def _edges(self) -> EdgeList:
        return EdgeList(self.i, self.j, self.couplings, self.field)

    @cached_property
    def sparse(self) -> SparseGraph:
        return SparseGraph(self._edges)

    def energy(self, state: Any) -> float:
        """The total energy of a state of +-1 spins."""
        spins = np.asarray(checks.unmasked("state", state), float)
        if spins.shape != self.shape:
            raise ValueError(f"state has shape {spins.shape}, not {self.shape}")
        return self._edges.energy(spins)

    def check_state(self, state: Any) -> Spins:
        return check_spins(state, self.shape)

    @cached_property
    def scales(self) -> Scales:
        local = self.sparse.local_field
        gap = pair_gap(self.sparse) if self.has_field else None
        hot = max(local, self.sparse.ordering)
        return Scales(gap / 4 if gap else local / FROZEN, COLD * local, hot, 0.55 * local, hot)

    @property
    def constrained(self) -> bool:
        """Whether flips in pairs cost far less than single ones, as under a QUBO's penalties."""
        return self.scales.frozen < self.sparse.local_field / FROZEN

    def useful_ranks(self, request: Request, ranks: int) -> int:
        """A search spreads its groups. The walkers of a sampler are all in one rank's lanes."""
        return min(ranks, -(-request.replicas // GROUP)) if request.searching else 1

    def memory(self, request: Request, ranks: int) -> int:
        """Measured at the peak, which for a search is while it recombines on a second graph."""
        groups = -(-request.replicas * request.rungs // (GROUP * ranks))
        may_cache = len(self.i) >= 4 * self.sites or (request.searching and self.has_field)
        fields = 2 * 4 * GROUP * may_cache  # in two limbs
        by_edge, by_node = (150, 150 + fields) if request.searching else (120, 110)
        by_node += groups * (60 + fields)
        return by_edge * len(self.i) + by_node * self.sites

    def population(self, world: World) -> SpinPopulation:
        return SpinPopulation(self, in_rungs=False)

    def landscape(self, chain: Chain | None) -> Landscape:
        return _Landscape(self)


class _Landscape(Landscape):
    """It builds the sparse graph only when that is needed, which is after the check of memory."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @property
    def scales(self) -> Scales:
        self.graph.sparse.check_resolution()
        return self.graph.scales

    def ladder_length(self, t_min: float, t_max: float) -> float:
        return ladder_length(self.graph.sites, self.scales, t_min, t_max)

    def parts(self, request: Request, world: World) -> Parts:
        self.graph.sparse.check_resolution()
        walkers = GraphWalkers(self.graph.sparse, request, world, self.graph.constrained)
        return parts.of_graph(walkers, request)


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
