"""Walkers of a graph, in groups of 16 that share a word at each node."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.core import stored
from pytemper.core.arrays import Array, Ints
from pytemper.core.walkers import Request
from pytemper.kernels import numerics, spins_graph
from pytemper.kernels.purposes import Purpose
from pytemper.kernels.spins_pairs import GraphPairs
from pytemper.parallel.torus import portion
from pytemper.parallel.world import World
from pytemper.spins.engines.base import SpinWalkers, check_packing, within_rounding
from pytemper.spins.packing import Spins, Words, bits_of, check_words, pack_words, spins_of
from pytemper.spins.sparse_graph import SparseGraph
from pytemper.storage.tree import Piece, Shards, Tree

GROUP = spins_graph.group_size
ALL = 2**GROUP - 1  # a word with the bit of every walker set
Bits = NDArray[np.uint8]


class GraphWalkers(SpinWalkers, spins_graph.Groups):
    """For a search, this rank's whole groups of walkers; for a sampler, all the walkers.

    A `constrained` graph has costs far below its couplings, as a QUBO with penalties has.
    """

    def __init__(
        self, graph: SparseGraph, request: Request, world: World, constrained: bool
    ) -> None:
        self.graph, self.world, self.constrained = graph, world, constrained
        self.all_groups = -(-request.replicas * request.rungs // GROUP)
        self.groups = portion(self.all_groups, world.size, world.rank)
        self.all_replicas = GROUP * self.all_groups if request.searching else request.replicas
        replicas = GROUP * len(self.groups) if request.searching else request.replicas
        self.fixed_point = fixed = graph.fixed_point(wide=constrained)
        super().__init__(
            *(request.seed, replicas, request.rungs, 1, 0),
            sites=graph.nodes,
            terms=0,
            limbs=fixed.limbs,
            unit=fixed.unit / 4,  # `set_energies` doubles counts of twice the energy
            fine=fixed.fine,
        )
        self.spins = self._start(request.initial_state)
        stashed = np.zeros_like(self.spins) if request.stashing else None
        fields = None
        if graph.dense or (constrained and request.searching):
            shape = (len(self.groups), graph.nodes * fixed.limbs * GROUP)
            fields = numerics.aligned_zeros(shape, np.int32)
        arrays = (*graph.weights(fixed), self.spins, stashed, fields)
        self.attach(graph.starts, graph.near, *arrays, self.groups.start)

    def _start(self, states: Spins | None) -> Words:
        if states is None:
            groups = np.arange(self.groups.start, self.groups.stop, dtype=np.uint32)
            nodes, rows = np.arange(self.graph.nodes, dtype=np.uint32), np.zeros(1, np.uint64)
            words = numerics.random_words(self.seed, Purpose.START, rows, nodes, groups, 1)
            return words.reshape(len(groups), -1) & ALL
        walkers = np.arange(GROUP * self.groups.start, GROUP * self.groups.stop)
        return self.words_of((states < 0)[walkers % len(states)])

    @property
    def layout(self) -> dict[str, Any]:
        return {"layout": "walkers in lanes", "ranks_used": self.world.size}

    def pairs(self) -> GraphPairs:
        return GraphPairs(self, max(len(self.graph.near) // 2, 1))

    def put(self, words: Words) -> None:
        super().put(words)
        self.update_fields()

    def words_of(self, down: Array) -> Words:
        """[walker, node] truth values, with nodes in the given order, as [group, node] words."""
        return pack_words(down, GROUP).take(self.graph.order, 1)

    def _as_given(self, values: Array) -> Array:
        """[..., node] values, with the nodes back in the order that they were given in."""
        ordered = np.empty_like(values)
        ordered[..., self.graph.order] = values
        return ordered

    def copy(self, targets: Ints, sources: Ints) -> None:
        at = np.ravel(self.walker_at).astype(np.uint32)
        for bit in range(GROUP):
            chosen = at[targets] % GROUP == bit
            groups = at[targets[chosen]] // GROUP
            others, places = np.divmod(at[sources[chosen]], GROUP)
            down = self.spins[others] >> places[:, None] & 1
            self.spins[groups] = self.spins[groups] & (ALL ^ 1 << bit) | down << bit
        self.update_fields()

    def states(self) -> Spins:
        words = self._as_given(self.spins)
        down = np.empty((self.replicas * self.rungs, self.graph.nodes), np.uint8)
        for slot, walker in enumerate(np.ravel(self.walker_at).tolist()):
            down[slot] = words[walker // GROUP] >> walker % GROUP & 1
        return spins_of(down).reshape(self.replicas, self.rungs, 1, -1)

    def set_states(self, states: Array) -> None:
        down = bits_of(states, (self.replicas, self.rungs, 1, self.graph.nodes))
        self._put_slots(down)

    def _put_slots(self, down: Array) -> None:
        """Take on [replica, rung, node] truth values."""
        slots = np.argsort(np.ravel(self.walker_at))
        self.put(self.words_of(down.reshape(len(slots), -1)[slots]))

    def best_bits(self) -> Bits:
        """The best state of any rank, with the nodes as they were given."""
        group = int(np.argmin(self.lowest))
        energies = self.world.gather(self.lowest[group])
        best = self._as_given(np.asarray(self.best[group]))
        best *= self.world.rank == np.argmin(energies)
        self.world.add(best)
        return best

    def _energy(self, down: Bits) -> float:
        return self.graph.edges.energy(1.0 - 2 * down)

    def reached(self, target: float) -> bool:
        target = within_rounding(target)
        rounding = self.fixed_point.unit * (len(self.graph.near) + self.graph.nodes)
        if min(self.world.gather(min(self.lowest))) > target + rounding:
            return False
        return self._energy(self.best_bits()) <= target

    @property
    def stored_bytes(self) -> int:
        """Of one state."""
        return -(-self.graph.nodes // 8)

    def packed(self, words: Words) -> Bits:
        """One group's words as they are stored: [walker, byte]."""
        words = self._as_given(words.astype(np.uint16))
        return np.array([_bytes((words & 1 << bit) > 0) for bit in range(GROUP)])

    def unpacked(self, data: Bits) -> Bits:
        """Stored [..., byte] states as [..., node] truth values."""
        return np.unpackbits(data, -1, self.graph.nodes, "little")

    def _stored_states(self) -> Iterator[Piece]:
        packed = np.concatenate([self.packed(words) for words in self.spins])
        first = GROUP * self.groups.start
        yield (
            (slice(None), slice(first, first + self.replicas)),
            packed[np.asarray(self.walker_at).T],
        )

    def save(self) -> Tree:
        best, size = self.best_bits(), self.stored_bytes
        mine = (slice(self.groups.start, self.groups.stop),)
        bests = _bytes(self._as_given(np.asarray(self.best)))
        return {
            "packed_axis": 0,
            "walker_at": np.array(self.walker_at) if self.rungs > 1 else np.zeros(0),
            "best_energy": np.array([self._energy(best)]),
            "best_state": _bytes(best),
            "states": Shards(
                (self.rungs, self.all_replicas, size), np.uint8, self._stored_states()
            ),
            "group_best_states": Shards((self.all_groups, size), np.uint8, [(mine, bests)]),
            "group_best_energies": np.concatenate(self.world.gather(np.array(self.lowest))),
        }

    def restore(self, tree: Tree) -> None:
        check_packing(tree, "packed_axis", 0)
        at, size = np.asarray(self.walker_at), self.stored_bytes
        if self.rungs > 1:
            at[:] = stored.permutations(tree, "walker_at", at.shape, None)
        check_words(tree, "best_state", (size,), np.uint8)
        mine = slice(self.groups.start, self.groups.stop)
        saved = stored.array(tree, "group_best_energies", (self.all_groups,))[mine]
        bests = check_words(tree, "group_best_states", (self.all_groups, size), np.uint8)[mine]
        # Their energies are computed afresh: the stored ones may have been rounded to another unit.
        self.put(self.unpacked(bests).take(self.graph.order, 1) * np.uint32(ALL))
        lowest = np.asarray(self.lowest)
        lowest[:] = np.inf
        self.energies()
        lowest[saved == np.inf] = np.inf
        states = check_words(tree, "states", (self.rungs, self.all_replicas, size), np.uint8)
        first = GROUP * self.groups.start
        self._put_slots(self.unpacked(states[:, first : first + self.replicas].swapaxes(0, 1)))


def _bytes(bits: Array) -> Bits:
    return np.packbits(bits, -1, "little")
