"""How walkers travel along a ladder: accepted moves, flow and round trips."""

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Array
from pytemper.core.walkers import Walkers
from pytemper.storage.tree import Tree


class Traffic:
    """Counts of the moves along a ladder, kept by `LadderRule` in rules.pyx."""

    def __init__(self, walkers: Walkers, levels: int) -> None:
        self.spread, samples = walkers.spread, len(walkers.spread.samples)
        self.moves = np.zeros((2, levels - 1), np.int64)
        self.flow = np.zeros((2, levels), np.int64)
        self.trips = np.zeros(samples, np.int64)
        self.heading = np.zeros((walkers.replicas, walkers.rungs, samples), np.uint8)

    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in ("moves", "flow", "trips", "heading")}

    def save(self) -> Tree:
        return {
            "moves": self.spread.add(self.moves),
            "flow": self.spread.add(self.flow),
            "trips": self.spread.collect(self.trips),
            "heading": self.spread.collect(self.heading),
        }

    def restore(self, tree: Tree) -> None:
        moves, flow = (stored.array(tree, k, self.arrays()[k].shape, 0) for k in ("moves", "flow"))
        if self.spread.samples.start == 0:  # one rank holds the sums over all
            self.moves[:], self.flow[:] = moves, flow
        self.trips[:] = self.spread.mine(stored.array(tree, "trips", (self.spread.total,), 0))
        shape = (*self.heading.shape[:2], self.spread.total)
        self.heading[:] = self.spread.mine(stored.array(tree, "heading", shape, 0, 2))
