"""One chain of a tour: its best tour so far, and its scale of temperature."""

import math

import numpy as np

from pytemper.core import stored
from pytemper.core.model import Chain, Landscape, Parts, Scales
from pytemper.core.walkers import Request
from pytemper.kernels import numerics
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree
from pytemper.tours.move import TourMove
from pytemper.tours.neighbours import NeighbourLists, with_places
from pytemper.tours.search import TourSearch
from pytemper.tours.walkers import TourWalkers


class TourLandscape(Landscape):
    def __init__(self, neighbours: NeighbourLists, chain: Chain) -> None:
        self.neighbours, saved = neighbours, chain.saved
        self.start = (
            neighbours.start if chain.initial_state is None else with_places(chain.initial_state)
        )
        best = stored.permutations(saved, "best_state", (neighbours.size,)) if saved else None
        self.best = self.start.copy() if best is None else with_places(best)
        self.shortest = np.array([neighbours.cities.length(self.best)])
        self.proposed = np.array([stored.whole(saved, "evaluations") if saved else 0], np.int64)

    @property
    def evaluations(self) -> int:
        return int(self.proposed[0])

    @property
    def scales(self) -> Scales:
        unit = self.neighbours.scale
        return Scales(
            frozen=0.04 * unit,
            cold=0.2 * unit,
            plain=0.5 * unit,
            reheat=0.5 * unit,
            hot=unit,
            reheats=(1.0, 0.6, 1.6, 0.8, 3.0),
        )

    def ladder_length(self, t_min: float, t_max: float) -> float:
        return math.sqrt(self.neighbours.size) * float(numerics.logs(t_max / t_min))

    def parts(self, request: Request, world: World) -> Parts:
        neighbours = self.neighbours
        walkers = TourWalkers(request, neighbours.cities, self.start, self.best, self.shortest)
        move = TourMove(walkers, neighbours.near, self.proposed)
        return Parts(walkers, move, search=TourSearch(neighbours, walkers, move, request.searching))

    def save(self) -> Tree:
        best = {"best_state": self.best[0].copy(), "best_energy": float(self.shortest[0])}
        return best | {"evaluations": self.evaluations, "cold": self.scales.cold}
