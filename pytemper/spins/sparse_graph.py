"""A graph as the kernels take it: rows of neighbours, in sweep order, with integer weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pytemper.core.arrays import Array, Floats
from pytemper.kernels.spins_graph_tools import adjacency, colours
from pytemper.spins.fixed_point import FixedPoint
from pytemper.spins.sizes import Octaves

# From this mean degree on, updating cached local fields after a flip beats summing them.
CACHED_DEGREE = 32
# Under this many nodes, ordering them costs more than it saves.
FEWEST_ORDERED = 64


@dataclass(frozen=True)
class EdgeList:
    """A graph's energy as it was given."""

    i: NDArray[np.int32]
    j: NDArray[np.int32]
    couplings: Floats
    field: Floats

    def energy(self, spins: Array) -> float:
        bonds = self.couplings * spins[self.i] * spins[self.j]
        return 0.0 - float(bonds.sum() + (self.field * spins).sum())


class SparseGraph:
    """Node k here is node `order[k]` of the edge list. Each edge is in the rows of both its ends.

    Entry e joins node `rows[e]` to `near[e]`, and node k's entries begin at `starts[k]`.
    """

    def __init__(self, edges: EdgeList) -> None:
        self.edges, self.nodes = edges, len(edges.field)
        nodes, i, j = self.nodes, edges.i, edges.j
        self.starts, self.near, self.couplings = adjacency(nodes, i, j, edges.couplings)
        self.dense = len(self.near) >= min(CACHED_DEGREE, 8 + nodes / 8) * nodes
        self.order = np.arange(nodes)
        if nodes >= FEWEST_ORDERED and not self.dense:
            # By colour, so that no update waits for the one before; then by degree, so that the
            # processor can predict where each row ends.
            keys = colours(self.starts, self.near) << 32 | np.diff(self.starts)
            self.order = np.argsort(keys, kind="stable")
            place = np.argsort(self.order).astype(np.int32)
            del self.near, self.couplings
            self.starts, self.near, self.couplings = adjacency(
                nodes, place[i], place[j], edges.couplings
            )
        self.field = edges.field[self.order]
        self._resolved = False
        self.has_field = bool(self.field.any())
        self.degrees = self.starts[1:] - self.starts[:-1]
        self.rows = np.repeat(np.arange(nodes, dtype=np.int32), self.degrees)

    def by_node(self, values: Array) -> Array:
        """The sum over each row of a value for every entry."""
        return np.bincount(self.rows, values, self.nodes)

    @cached_property
    def local_field(self) -> float:
        """The typical local field of a random state. A stronger field only pins its spin."""
        squares = self.by_node(self.couplings * self.couplings)
        coupled = squares > 0
        if not coupled.any():
            return float(np.abs(self.field).max()) or 1.0
        local = np.sqrt(squares + np.minimum(self.field * self.field, squares))[coupled]
        return float(local.mean())

    @cached_property
    def ordering(self) -> float:
        """Above the temperature at which a ferromagnetic bias would order."""
        return 0.9 * float(self.couplings.sum()) / (int(np.count_nonzero(self.degrees)) or 1)

    @cached_property
    def small(self) -> float:
        """The first percentile of the couplings' sizes."""
        sizes = np.abs(self.couplings[:: len(self.couplings) // 4096 + 1])
        if not len(sizes):
            return self.local_field
        return float(np.partition(sizes, len(sizes) // 100)[len(sizes) // 100])

    def fixed_point(self, wide: bool) -> FixedPoint:
        """If `wide`, it has a second limb unless one is exact."""
        largest = float((self.by_node(np.abs(self.couplings)) + np.abs(self.field)).max())
        degree, small = int(self.degrees.max()), 0 if wide else self.small
        return FixedPoint.for_graph(largest, degree, self.couplings, self.field, small)

    def check_resolution(self) -> None:
        """Refuse coefficients that differ too much in size."""
        if not self._resolved:
            decisive = Octaves.of(self.couplings) * 0.5 + Octaves.of(self.field[self.degrees == 0])
            self.fixed_point(wide=False).resolution.check(decisive)
            self._resolved = True

    def weights(self, fixed: FixedPoint) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The flat `weights` and `bases` of `GraphView` in graph_nodes.pxd."""
        bonds, field = fixed.signed(self.couplings), fixed.signed(self.field)
        bases = np.stack([field, field], 1)
        for limb in range(fixed.limbs):
            bases[:, 0, limb] += self.by_node(bonds[:, limb]).astype(np.int32)
        bonds *= -2
        return bonds.ravel(), bases.ravel()

    def contracted(self, blocks: NDArray[np.int32], spins: Floats) -> "SparseGraph":
        """The graph of flips of `spins` by whole blocks, given the block of each node."""
        cut = np.flatnonzero(blocks[self.rows] < blocks[self.near])
        i, j = self.rows[cut], self.near[cut]
        couplings = self.couplings[cut] * spins[i] * spins[j]
        field = np.asarray(np.bincount(blocks, self.field * spins), float)
        return SparseGraph(EdgeList(blocks[i], blocks[j], couplings, field))
