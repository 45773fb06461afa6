"""Descents to a local minimum, for any engine."""

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.core.search import Search
from pytemper.spins.moves import SingleFlips

# A quench first makes this many sweeps at T = 0, where flips that cost nothing are still taken.
NEUTRAL_SWEEPS = 16


class Quenches(Search):
    def __init__(self, move: SingleFlips) -> None:
        self.move = move

    def quench(self, sweep: int) -> Floats:
        walkers = self.move.walkers
        before = walkers.spins.copy()
        self.move.descend(sweep, NEUTRAL_SWEEPS)
        walkers.put(before)
        return np.array(walkers.energy[:, 0])

    def descend(self, sweep: int) -> None:
        self.move.descend(sweep)
