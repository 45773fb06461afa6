"""Merges of a lattice's states, by partial transcription (Moebius et al., 1999)."""

import numpy as np

from pytemper.core.search import KEPT_STATES
from pytemper.kernels.spins_merges import ClusterMerger
from pytemper.spins.engines.block_layout import CHUNK, pack
from pytemper.spins.engines.block_states import Held
from pytemper.spins.engines.torus import TorusWalkers
from pytemper.spins.moves import SingleFlips
from pytemper.spins.searches.quenching import Quenches
from pytemper.storage.tree import Tree


class MergingSearch(Quenches):
    """For one walker, whose blocks are on all the ranks."""

    def __init__(self, walkers: TorusWalkers, move: SingleFlips) -> None:
        if walkers.replicas * walkers.rungs > 1:
            raise ValueError("a lattice is searched by merges with only one walker")
        super().__init__(move)
        self.walkers, self.merger = walkers, _merger(walkers)
        self.kept = np.zeros((KEPT_STATES, walkers.spins.shape[1]), np.uint32)

    def keep(self, place: int) -> None:
        self.kept[place] = self.walkers.spins[0]

    def merge(self, place: int) -> None:
        """Flip each cluster where the kept state differs from the walker, unless that costs energy.

        Without a field, do the same with the walker's mirror image.
        """
        walkers, state = self.walkers, self.kept[place]
        for mirror in (0,) if walkers.hamiltonian.has_field else (0, 0xFFFFFFFF):
            rim = self.merger.label(state, state ^ walkers.spins[0] ^ np.uint32(mirror))
            self.merger.flip(state, np.concatenate(walkers.world.gather(rim)))
            walkers.halo.fill(state)
        walkers.spins[0] = state

    def _held(self) -> Held:
        return {(place,): state for place, state in enumerate(self.kept)}

    def save(self) -> Tree:
        return {"kept": self.walkers.storage.shards((KEPT_STATES,), self._held())}

    def restore(self, tree: Tree) -> None:
        self.walkers.storage.read(tree, "kept", (KEPT_STATES,), self._held())


def _merger(walkers: TorusWalkers) -> ClusterMerger:
    """It joins clusters across each face of the block that has a neighbour."""
    block, torus = walkers.block, walkers.team.torus
    here, numbers = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for face in torus.faces:
        ranges = [np.arange(size) for size in block.size]
        ranges[face.axis] = np.array([0 if face.step < 0 else block.size[face.axis]])
        local = np.ix_(*ranges)
        here.append(block.sites(local).ravel())
        where = [x + start for x, start in zip(local, block.origin, strict=True)]
        numbers.append(np.ravel(np.ravel_multi_index(where, block.shape, mode="wrap")))
    sites, mine = np.concatenate(here), np.concatenate(numbers)
    rim = np.unique(np.concatenate(torus.world.gather(mine)))
    odd_rows = np.tile(block.odd_rows(), block.counts[0] + 2).astype(np.uint8)
    reach = np.zeros(len(odd_rows), np.uint64)
    reach[block.piece(block.box).words] = pack(np.ones(block.size[0], bool))
    np.bitwise_or.at(reach, sites // CHUNK, np.uint64(1) << (sites % CHUNK).astype(np.uint64))
    places = np.searchsorted(rim, mine).astype(np.int32)
    return ClusterMerger(walkers, reach, odd_rows, sites.astype(np.int32), places, len(rim))
