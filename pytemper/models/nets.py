"""The walkers of a graph. Their compiled half is graphs.pxi."""

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pytemper.kernels import compiled
from pytemper.models.base import Request, Walkers
from pytemper.models.net import GROUP
from pytemper.models.spins import OVERLAP_BINS
from pytemper.parallel.spread import Spread
from pytemper.parallel.torus import portion
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.models.graph import Graph

ALL = 2**GROUP - 1
LANE = np.arange(GROUP, dtype=np.uint32)
# Flips in pairs are worth making where they are this many times cheaper than single ones.
PAIR_ADVANTAGE = 20
LARGE, DENSE = 200_000, 32  # ends of edges: in all, and for each node
SWEEPS_PER_MERGE = 64


class GraphWalkers(Walkers, compiled.Nets):
    """For a search, this rank's groups of 16 walkers; for a sampler, all the walkers."""

    def __init__(self, graph: "Graph", request: Request, world: World, constrained: bool) -> None:
        self.graph, self.net, self.world = graph, graph.net, world
        net, slots, searching = graph.net, request.chains * request.rungs, request.merging
        self.groups = portion(-(-slots // GROUP), world.size, world.rank)
        chains = GROUP * len(self.groups) if searching else request.chains
        unit, fine, weights, bases = net.fixed_point(wide=constrained)
        super().__init__(
            *(request.seed, chains, request.rungs, 1, 0),
            **{"axes": 0, "terms": 0, "limbs": weights.shape[1], "unit": unit / 4},
            **{"sites": graph.sites, "links": max(len(net.near) // 2, 1), "paired": request.paired},
            wave_axes=np.zeros(0, np.int64),
            waves=np.zeros((1, 1, 0), np.int32),
        )
        self.weight = np.zeros((2, 1), np.int64)
        self.rounding = unit * (len(net.near) + graph.sites)
        self.constrained, self._merged = constrained, ALL
        pairs = constrained and searching
        arrays = (net.starts, net.near, weights.ravel(), bases.ravel(), fine, self._start(request))
        self.attach(*arrays, net.dense or pairs, self.groups.start, searching, pairs)
        self.spins = np.asarray(self.words)
        self.elite = self.spins.copy()
        self.spread = Spread(World(), range(1), 1)
        self.layout = {"layout": "walkers in lanes", "ranks_used": world.size}
        overlaps = ("q2", "q4", "link_overlap") if request.paired else ()
        self.observables = ("magnetization", "signed_magnetization", *overlaps)
        self.histogram_bins = min(graph.sites + 1, OVERLAP_BINS) if request.paired else 0

    def _start(self, request: Request) -> NDArray[np.uint32]:
        groups = np.arange(self.groups.start, self.groups.stop, dtype=np.uint32)
        if (states := request.initial_state) is None:
            key = (request.seed, compiled.purposes["start"], np.zeros(1, np.uint64))
            nodes = np.arange(self.graph.sites, dtype=np.uint32)
            return compiled.random_words(*key, nodes, groups, 1).reshape(len(groups), -1) & ALL
        return _words(
            states[(GROUP * groups[:, None] + LANE) % len(states)][..., self.net.order] < 0
        )

    @classmethod
    def pair_gap(cls, graph: "Graph") -> float | None:
        """The small cost of flipping two neighbours in a minimum, if far below a single flip's."""
        net, walkers = graph.net, cls(graph, Request(0, 1), World(), constrained=True)
        walkers.descend(0, 4)
        spins = 1.0 - 2 * (walkers.spins[0] & 1)
        bonds = net.couplings * spins[net.rows] * spins[net.near]
        single = net.by_node(bonds) + net.field * spins
        ranked = np.sort(single)
        typical = ranked[len(ranked) // 2]
        pairs = np.abs(single[net.rows] + single[net.near] - 2 * bonds)
        cheap = np.sort(pairs[(1e-14 * typical < pairs) & (pairs < typical / PAIR_ADVANTAGE)])
        # Some pairs are cheap by chance, but only if one of their two flips is.
        enough = len(spins) / 4 if ranked[0] > typical / 4 else len(spins)
        return float(cheap[len(cheap) // 10]) if len(cheap) > enough else None

    def down(self) -> NDArray[np.uint8]:
        """[rung, chain, node]: 1 for a spin of -1."""
        at = np.asarray(self.walker_at).T
        return self._in_graph_order(self.spins[at // GROUP] >> (at % GROUP)[..., None] & 1)

    def _in_graph_order(self, bits: NDArray[Any]) -> NDArray[np.uint8]:
        ordered = np.empty(bits.shape, np.uint8)
        ordered[..., self.net.order] = bits
        return ordered

    def quench(self, sweep: int) -> NDArray[np.float64]:
        before = self.spins.copy()
        self.descend(sweep, 16)
        self._set(before)
        return np.array(self.energy[:, 0])

    def _set(self, words: NDArray[np.uint32]) -> None:
        self.spins[:] = words
        self.changed()

    # The search keeps an elite state for each walker.

    def energies(self) -> NDArray[np.float64]:
        """Of all ranks' walkers."""
        return np.concatenate(self.world.gather(self.own_energies()))

    def own_energies(self) -> NDArray[np.float64]:
        self.refresh()
        return np.array(self.energy[:, 0, 0])

    def end_cooling(self, cycle: int, sweeps: int) -> None:
        """Descend, and choose whom to merge. On a large or dense graph each costs many sweeps."""
        large = len(self.net.near) > LARGE
        costly = large or len(self.net.near) > DENSE * self.graph.sites
        self.descend(0, 0, 2 if large else 2**30)
        count = min(max(sweeps // SWEEPS_PER_MERGE, 1), GROUP) if costly else GROUP
        self._merged = sum(1 << (cycle - k) % GROUP for k in range(count))

    def _transcribe(self, given: NDArray[np.uint32], largest: int, glue: float) -> None:
        net = self.net
        arrays = (net.starts, net.near, net.couplings, net.field)
        glues = (glue * net.local, 0) if glue * net.local >= net.small else (0,)
        mirrors = (0,) if self.graph.has_field else (0, ALL)
        for states, others in zip(self.elite, given, strict=True):
            for weakest, mirror in itertools.product(glues, mirrors):
                unlike = (states ^ others ^ np.uint32(mirror)) & self._merged
                if not self.graph.has_field:
                    # A state or its mirror image is of use only where it agrees in large parts.
                    unlike &= int(
                        ((compiled.lane_counts(unlike) < 0.8 * len(unlike)) << LANE).sum()
                    )
                compiled.transcribe(*arrays, states, unlike, largest, weakest)
        self._set(self.elite)

    def replace_elite(self) -> None:
        self.elite[:] = self.spins

    def merge_into_elite(self, glue: float) -> None:
        """Give each elite state the clusters of its walker that do not raise its energy; be it.

        Clusters are first cut at bonds weaker than `glue` times the typical local field. Those
        not chosen for a merge keep the better state whole.
        """
        if self._merged != ALL:
            children, before = self.spins.copy(), self.own_energies()
            self._set(self.elite)
            better = _words((before <= self.own_energies()).reshape(-1, GROUP, 1))
            self.elite ^= (self.elite ^ children) & better & ~np.uint32(self._merged)
            self.spins[:] = children
        self._transcribe(self.spins, self.graph.sites, glue)

    def cross(self, shift: int, share: float, glue: float) -> None:
        """The same from another elite state, with clusters of up to a `share` of the nodes."""
        others = (self.elite >> shift | self.elite << GROUP - shift) & ALL
        self._transcribe(others, int(share * self.graph.sites), glue)

    def recombine(self, cycle: int, sweeps: int, cooling: Callable[[float, int], Any]) -> None:
        """Anneal the blocks that the elite agree on, as single spins, for the work of `sweeps`.

        `cooling(t, n)` gives n temperatures from t down. One elite state takes in the result.
        """
        net, heir = self.net, cycle % GROUP
        for group, elite, child in zip(self.groups, self.elite, self.spins, strict=True):
            down = elite >> heir & 1
            blocks = compiled.components(net.starts, net.near, elite ^ ALL * down)
            count = int(blocks.max()) + 1
            if count < 3 or (self._merged != ALL and count > self.graph.sites / 2):
                continue
            coarse = self.graph.contracted(blocks, 1.0 - 2 * down)
            seed = (self.seed + (cycle << 20) + group) % 2**64
            inner = GraphWalkers(
                coarse, Request(seed, GROUP, merging=True), World(), self.constrained
            )
            length = 8 + min(sweeps * self.graph.sites // count, 30 * count)
            compiled.cool(inner, 1 / cooling(0.7 * coarse.net.local, length))
            inner.end_cooling(0, length)
            inner.replace_elite()
            for shift in (1, 2, 4, 8):
                inner.cross(shift, 1, 0.1)
            inner.refresh()
            child ^= inner._best()[1][blocks].astype(np.uint32) << heir
        self.merge_into_elite(0)

    def _best(self) -> tuple[float, NDArray[np.uint8]]:
        group = int(np.argmin(self.lowest))
        mine = self.lowest[group], self._in_graph_order(np.asarray(self.best[group]))
        return min(self.world.gather(mine), key=lambda pair: pair[0])

    def reached(self, target: float) -> bool:
        target += 1e-12 * abs(target)
        if min(self.world.gather(min(self.lowest))) > target + self.rounding:
            return False
        return self.graph.energy(1.0 - 2 * self._best()[1]) <= target

    def save(self) -> Tree:
        elite = self.elite[:, None] >> LANE[:, None] & 1
        mine = (
            self.down().swapaxes(0, 1),
            self._in_graph_order(elite),
            self._in_graph_order(np.asarray(self.best)),
        )
        states, elites, bests = (
            np.packbits(np.concatenate(parts), -1, "little")
            for parts in zip(*self.world.gather(mine), strict=True)
        )
        best = self._best()[1]
        return {
            "packed_axis": 0,
            "walker_at": np.array(self.walker_at) if self.rungs > 1 else np.zeros(0),
            "best_energy": np.array([self.graph.energy(1.0 - 2 * best)]),
            "best_state": np.packbits(best, bitorder="little"),
            "states": np.ascontiguousarray(states.swapaxes(0, 1)),
            "elite": elites,
            "group_best_states": bests,
            "group_best_energies": np.concatenate(self.world.gather(np.array(self.lowest))),
        }

    def restore(self, tree: Tree) -> None:
        def unpacked(name: str) -> NDArray[np.uint8]:
            down = np.unpackbits(np.asarray(tree[name]), -1, self.graph.sites, "little")
            return down[..., self.net.order]

        at, first = np.asarray(self.walker_at), GROUP * self.groups.start
        if self.rungs > 1:
            at[:] = tree["walker_at"]
        down = np.zeros((GROUP * len(self.groups), self.graph.sites), np.uint8)
        down[at.T] = unpacked("states")[:, first : first + self.chains]
        self._set(_words(down.reshape(len(self.groups), GROUP, -1)))
        self.elite[:] = _words(unpacked("elite")[self.groups])
        np.asarray(self.best)[:] = unpacked("group_best_states")[self.groups]
        np.asarray(self.lowest)[:] = tree["group_best_energies"][self.groups]


def _words(down: NDArray[Any]) -> NDArray[np.uint32]:
    """[group, walker, node] truth values as [group, node] words."""
    return np.ascontiguousarray((down.astype(np.uint32) << LANE[:, None]).sum(1, np.uint32))
