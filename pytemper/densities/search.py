"""The search for a density's highest point. Its descents are climbs of the log density."""

from typing import TYPE_CHECKING

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.core.search import KEPT_STATES, Search
from pytemper.densities.walkers import DensityWalkers, log_densities
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.densities.landscape import DensityLandscape


class DensitySearch(Search):
    """A batch of walkers acts as one: the best of them. States are kept as walkers' rows."""

    def __init__(self, landscape: "DensityLandscape", walkers: DensityWalkers) -> None:
        self.landscape, self.walkers = landscape, walkers
        self.kept = np.resize(landscape.rows, (KEPT_STATES, landscape.density.dim + 2))
        self.minimum = np.full(landscape.density.dim + 2, np.nan)  # where the last descent ended

    def _best_walker(self) -> Floats:
        rows = self.walkers.rows()
        return rows[np.argmax(log_densities(rows))]

    def quench(self, sweep: int) -> Floats:
        """Of the best point seen, since a climb costs too much to make for every walker."""
        best = self.walkers.posterior.best
        return -self.landscape.polished_mode(best[1:].copy(), -best[0]).heights[None]

    def descend(self, sweep: int) -> None:
        """All walkers go to the mode above the best of them, or above a new best point."""
        row, best = self._best_walker(), self.walkers.posterior.best
        if -best[0] > log_densities(self.kept).max() and (row != self.minimum).any():
            row = np.append(best[1:], (0, best[0]))
        if (row != self.minimum).any():
            top = self.landscape.polished_mode(row[:-2], row[-2] - row[-1]).means
            self.minimum = np.append(top[0], self.landscape.evaluate(top))
        self.walkers.set_rows(self.minimum)
        self.walkers.energies()

    def keep(self, place: int) -> None:
        self.kept[place] = self._best_walker()

    def merge(self, place: int) -> None:
        """Points have no parts to combine, so the better of the two is taken whole."""
        old, new = self.kept[place].copy(), self._best_walker()
        self.minimum = self.kept[place] = new if log_densities(new) >= log_densities(old) else old
        self.walkers.set_rows(self.minimum)

    def save(self) -> Tree:
        return {"kept": self.kept, "minimum": self.minimum}

    def restore(self, tree: Tree) -> None:
        self.kept = stored.finite(tree, "kept", self.kept.shape)
        minimum = np.asarray(stored.shaped(tree, "minimum", self.minimum.shape))
        if minimum.dtype.kind != "f" or not np.isnan(minimum).all():
            self.minimum = stored.finite(tree, "minimum", self.minimum.shape)
