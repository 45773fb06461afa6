"""The evolutionary search of a graph, which keeps an elite state for each walker."""

import itertools

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.core.walkers import Request
from pytemper.kernels.spins_graph import lane_counts
from pytemper.kernels.spins_graph_tools import components, transcribe
from pytemper.methods.spacing import cooling
from pytemper.spins.engines.graph import ALL, GROUP
from pytemper.spins.moves import GraphFlips
from pytemper.spins.packing import Words, check_words, pack_words
from pytemper.spins.searches.annealing import anneal
from pytemper.spins.searches.quenching import Quenches
from pytemper.storage.tree import Shards, Tree

# Successive cycles first cut clusters at bonds under these shares of the typical local field.
WEAK_BONDS = (0.03, 0.12, 0.3)
# A crossing takes no larger cluster than this share of the nodes, so that walkers stay distinct.
LARGEST_CROSSED = 0.1
# Merges cost many sweeps on a graph with more ends of edges than this: in all, or for each node.
LARGE, DENSE = 200_000, 32
SWEEPS_PER_MERGE = 64  # of a cooling, on such a graph, for each walker in a group that is merged


class EliteSearch(Quenches):
    """The 16 walkers of a group are a population. Each operation leaves them at their elite."""

    def __init__(self, move: GraphFlips) -> None:
        super().__init__(move)
        self.walkers, self.graph = move.walkers, move.walkers.graph
        self.elite = self.walkers.spins.copy()
        self._merging = ALL  # the bits of the walkers that take part in this cycle's merges

    def select(self, cycle: int, sweeps: int, replace: bool) -> None:
        large = len(self.graph.near) > LARGE
        costly = large or len(self.graph.near) > DENSE * self.graph.nodes
        self.move.descend(0, 0, 2 if large else 2**30)
        count = min(max(sweeps // SWEEPS_PER_MERGE, 1), GROUP) if costly else GROUP
        self._merging = sum(1 << (cycle - k) % GROUP for k in range(count))
        if replace:
            self.elite[:] = self.walkers.spins
        else:
            self._merge_walkers(WEAK_BONDS[cycle % len(WEAK_BONDS)])

    def cross(self, cycle: int, sweeps: int, t_min: float) -> None:
        shift = 1 + 7 * cycle % (GROUP - 1)
        self._merge_elite(shift, LARGEST_CROSSED, WEAK_BONDS[cycle % len(WEAK_BONDS)])
        if cycle > 1:
            for group, elite, child in zip(
                self.walkers.groups, self.elite, self.walkers.spins, strict=True
            ):
                seed = (self.walkers.seed + (cycle << 20) + group) % 2**64
                self._recombine(elite, child, cycle % GROUP, seed, sweeps // 2, t_min)
            self._merge_walkers(0)

    def elite_energies(self) -> Floats:
        return np.concatenate(self.walkers.world.gather(self._energies()))

    def _energies(self) -> Floats:
        return self.walkers.energies()[:, 0, 0]

    def _transcribe(self, given: Words, largest: int, weak: float) -> None:
        """Give each elite state those clusters of a `given` state that do not raise its energy.

        Clusters have at most `largest` nodes. They are first cut at bonds under `weak` times the
        typical local field, and then taken whole (Moebius et al., 1999).
        """
        graph, weak = self.graph, weak * self.graph.local_field
        arrays = (graph.starts, graph.near, graph.couplings, graph.field)
        cuts = (weak, 0) if weak >= graph.small else (0,)
        mirrors = (0,) if graph.has_field else (0, ALL)
        for states, others in zip(self.elite, given, strict=True):
            for weakest, mirror in itertools.product(cuts, mirrors):
                unlike = (states ^ others ^ np.uint32(mirror)) & self._merging
                if not graph.has_field:
                    # A state or its mirror image is of use only where it agrees in large parts.
                    useful = lane_counts(unlike) < 0.8 * len(unlike)
                    unlike &= int((useful << np.arange(GROUP)).sum())
                transcribe(*arrays, states, unlike, largest, weakest)
        self.walkers.put(self.elite)

    def _merge_walkers(self, weak: float) -> None:
        """Merge each walker into its elite state or, if it takes no part, keep the better one."""
        walkers = self.walkers
        if self._merging != ALL:
            children, before = walkers.spins.copy(), self._energies()
            walkers.put(self.elite)
            better = pack_words(before <= self._energies(), GROUP)[:, None]
            self.elite ^= (self.elite ^ children) & better & ~np.uint32(self._merging)
            walkers.spins[:] = children
        self._transcribe(walkers.spins, self.graph.nodes, weak)

    def _merge_elite(self, shift: int, share: float, weak: float) -> None:
        """Merge into each elite state the one `shift` on, in clusters of up to this `share`."""
        others = (self.elite >> shift | self.elite << GROUP - shift) & ALL
        self._transcribe(others, int(share * self.graph.nodes), weak)

    def _recombine(
        self, elite: Words, child: Words, heir: int, seed: int, sweeps: int, t_min: float
    ) -> None:
        """Anneal as single spins the blocks that a population agrees on, for the work of `sweeps`.

        This is Houdayer and Martin's renormalisation (2001). Walker `heir` takes the result.
        """
        graph, down = self.graph, elite >> heir & 1
        blocks = components(graph.starts, graph.near, elite ^ ALL * down)
        count = int(blocks.max()) + 1
        if count < 3 or (self._merging != ALL and count > graph.nodes / 2):
            return
        coarse = graph.contracted(blocks, 1.0 - 2 * down)
        length = 8 + min(sweeps * graph.nodes // count, 30 * count)
        betas = 1 / cooling(0.7 * coarse.local_field, t_min, length)
        request = Request(seed, GROUP, searching=True)
        inner = EliteSearch(anneal(coarse, request, betas, self.walkers.constrained))
        inner.select(0, length, replace=True)
        for shift in (1, 2, 4, 8):
            inner._merge_elite(shift, 1, 0.1)
        inner.walkers.energies()
        child ^= inner.walkers.best_bits()[blocks].astype(np.uint32) << heir

    @property
    def _stored_shape(self) -> tuple[int, ...]:
        return self.walkers.all_groups, GROUP, self.walkers.stored_bytes

    def save(self) -> Tree:
        groups = zip(self.walkers.groups, self.elite, strict=True)
        pieces = (((group,), self.walkers.packed(words)) for group, words in groups)
        return {"elite": Shards(self._stored_shape, np.uint8, pieces)}

    def restore(self, tree: Tree) -> None:
        walkers = self.walkers
        elite = check_words(tree, "elite", self._stored_shape, np.uint8)
        for words, group in zip(self.elite, walkers.groups, strict=True):
            words[:] = walkers.words_of(walkers.unpacked(elite[group]))[0]
