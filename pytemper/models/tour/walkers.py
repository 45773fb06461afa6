"""One chain of a tour. The compiled half is in tours.pxi and tour_search.pxi."""

import math

import numpy as np

from pytemper.kernels import compiled
from pytemper.models.base import Chain, Request, Scales, Space, Walkers
from pytemper.models.tour.atlas import Atlas, Floats, Ints, stored
from pytemper.parallel.spread import Spread
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

# A search heats this many cities at a time, and a quench starts from as many: both stay short.
WINDOW = 2048
SHELVES = 2


class TourSpace(Space):
    def __init__(self, atlas: Atlas, chain: Chain) -> None:
        self.atlas, saved = atlas, chain.saved
        self.start = atlas.start if chain.initial_state is None else stored(chain.initial_state)
        self.best = stored(np.asarray(saved["best_state"]) if saved else self.start[0])
        self.shortest = np.array([atlas.cities.length(self.best)])
        self.proposed = np.array([saved["evaluations"] if saved else 0], np.int64)

    @property
    def spent(self) -> int:  # type: ignore[override]
        return int(self.proposed[0])

    @property
    def scales(self) -> Scales:
        unit = self.atlas.scale
        return Scales(
            frozen=0.04 * unit,
            cold=0.2 * unit,
            plain=0.5 * unit,
            reheat=0.5 * unit,
            hot=unit,
            reheats=(1.0, 0.6, 1.6, 0.8, 3.0),
        )

    def ladder_length(self, t_min: float, t_max: float) -> float:
        return math.sqrt(self.atlas.size) * float(compiled.logs(t_max / t_min))

    def walkers(self, request: Request, world: World) -> Walkers:
        return TourWalkers(self, request)

    def save(self) -> Tree:
        best = {"best_state": self.best[0].copy(), "best_energy": float(self.shortest[0])}
        return best | {"evaluations": self.spent, "cold": self.scales.cold}


class TourWalkers(Walkers, compiled.Tours):
    observables = ()
    histogram_bins = 0

    def __init__(self, space: TourSpace, request: Request) -> None:
        atlas, self.space, self.searching = space.atlas, space, request.merging
        super().__init__(
            *(request.seed, request.chains, request.rungs, atlas.cities, atlas.near),
            *(space.start, space.best, space.shortest, space.proposed),
        )
        self.spread, self.layout = Spread(World(), range(1), 1), {}
        self.states = np.asarray(self.tours)
        self.descent = compiled.TourDescent(atlas.cities, atlas.near, atlas.gaps)
        self.crossover = compiled.TourMerge(atlas.cities)
        # After the shelves comes the walker as it last settled.
        self.shelves = np.tile(space.start, (SHELVES + 1, 1, 1))
        self._begin_cycle(0, 0)

    def _window(self, number: int) -> Ints:
        """Cities that lie together. Successive windows go round the first tour."""
        order = self.space.atlas.start[0]
        return order[(np.arange(min(WINDOW, len(order))) + number * WINDOW) % len(order)]

    def _begin_cycle(self, cycle: int, sweep: int) -> None:
        self.cycle, self.settled_at = cycle, sweep
        if self.searching and cycle:
            self.kick_at = sweep
        if self.searching and self.space.atlas.size > WINDOW:
            self.active = self._window(cycle)

    def quench(self, sweep: int) -> Floats:
        lengths = []
        for tour in self.states[:: self.rungs].copy():
            self.descent.descend(tour, tour, self._window(sweep))
            lengths.append([self.offer(tour)])
        return np.array(lengths)

    def settle(self, sweep: int) -> None:
        if sweep == self.settled_at:  # `merge` leaves the walker settled
            return
        unseen = self.cycle * WINDOW < self.space.atlas.size
        self._descend(self._window(self.cycle) if unseen else np.zeros(0, np.int32))
        self._begin_cycle(self.cycle + 1, sweep)

    def _descend(self, cities: Ints) -> None:
        self.descent.descend(self.states[0], self.shelves[-1], cities)
        self.shelves[-1] = self.states[0]
        self.refresh()

    def shelve(self, shelf: int) -> None:
        self.shelves[shelf] = self.states[0]

    def merge(self, shelf: int) -> None:
        self.crossover.merge(self.shelves[shelf], self.shelves[-1], self.states[0])
        self.shelves[-1] = self.shelves[shelf]
        self._descend(np.zeros(0, np.int32))
        self.shelve(shelf)

    def reached(self, target: float) -> bool:
        return bool(self.space.shortest[0] <= target)

    def save(self) -> Tree:
        return {
            "states": self.states[:, 0].reshape(self.chains, self.rungs, -1).copy(),
            "best_energy": self.space.shortest.copy(),
            "shelves": self.shelves[:, 0].copy(),
            "cycle": self.cycle,
            "settled_at": self.settled_at,
        }

    def restore(self, tree: Tree) -> None:
        for name, tours in (("states", self.states), ("shelves", self.shelves)):
            tours[:] = [stored(order) for order in np.reshape(tree[name], (len(tours), -1))]
        self._begin_cycle(tree["cycle"], tree["settled_at"])
