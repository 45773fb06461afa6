"""The search for a short tour: Lin-Kernighan descents, kicks and partition crossover."""

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.core.search import KEPT_STATES, Search
from pytemper.kernels.tour_search import TourDescent, TourMerge
from pytemper.storage.tree import Tree
from pytemper.tours.move import TourMove
from pytemper.tours.neighbours import Indices, NeighbourLists, with_places
from pytemper.tours.walkers import TourWalkers

# A search heats this many cities at a time, and a quench starts from as many: both stay short.
WINDOW = 2048


class TourSearch(Search):
    """If `searching`, each cycle starts with a kick, and confines the move to one window."""

    def __init__(
        self, neighbours: NeighbourLists, walkers: TourWalkers, move: TourMove, searching: bool
    ) -> None:
        self.neighbours, self.walkers, self.move = neighbours, walkers, move
        self.searching, self.tours = searching, np.asarray(walkers.tours)
        self.descent = TourDescent(neighbours.cities, neighbours.near, neighbours.gaps)
        self.crossover = TourMerge(neighbours.cities)
        # After the kept tours comes the one at which the last descent ended.
        self.kept = np.tile(self.tours[0], (KEPT_STATES + 1, 1, 1))
        self._begin_cycle(0, 0)

    def _window(self, number: int) -> Indices:
        """Cities that lie together. Successive windows go round the first tour."""
        order = self.neighbours.start[0]
        return order[(np.arange(min(WINDOW, len(order))) + number * WINDOW) % len(order)]

    def _begin_cycle(self, cycle: int, sweep: int) -> None:
        self.cycle, self.descended_at = cycle, sweep
        if self.searching and cycle:
            self.move.kick_at = sweep
        if self.searching and self.neighbours.size > WINDOW:
            self.move.active = self._window(cycle)

    def quench(self, sweep: int) -> Floats:
        lengths = []
        for tour in self.tours[:: self.walkers.rungs].copy():
            self.descent.descend(tour, tour, self._window(sweep))
            lengths.append([self.walkers.offer(tour)])
        return np.array(lengths)

    def descend(self, sweep: int) -> None:
        if sweep == self.descended_at:  # `merge` has already descended
            return
        unseen = self.cycle * WINDOW < self.neighbours.size
        self._descend(self._window(self.cycle) if unseen else np.zeros(0, np.int32))
        self._begin_cycle(self.cycle + 1, sweep)

    def _descend(self, cities: Indices) -> None:
        self.descent.descend(self.tours[0], self.kept[-1], cities)
        self.kept[-1] = self.tours[0]
        self.walkers.energies()

    def keep(self, place: int) -> None:
        self.kept[place] = self.tours[0]

    def merge(self, place: int) -> None:
        self.crossover.merge(self.kept[place], self.kept[-1], self.tours[0])
        self.kept[-1] = self.kept[place]
        self._descend(np.zeros(0, np.int32))
        self.keep(place)

    def save(self) -> Tree:
        return {
            "kept": self.kept[:, 0].copy(),
            "cycle": self.cycle,
            "descended_at": self.descended_at,
        }

    def restore(self, tree: Tree) -> None:
        self.kept[:] = with_places(stored.permutations(tree, "kept", self.kept[:, 0].shape))
        self._begin_cycle(*(stored.whole(tree, n, 0, 2**44) for n in ("cycle", "descended_at")))
