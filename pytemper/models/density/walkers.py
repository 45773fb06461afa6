"""The walkers of one chain of a density. Their compiled half is points.pxi."""

from typing import TYPE_CHECKING

import numpy as np

from pytemper.kernels import compiled
from pytemper.models.base import Request, Walkers
from pytemper.models.density.targets import Floats
from pytemper.parallel.spread import Spread
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.models.density.space import DensitySpace

# The sums of the bridge to the mixture; each coordinate's follow, under its number.
BRIDGE = ("from_mixture", "from_target")
SHELVES = 2


class DensityWalkers(Walkers, compiled.Points):
    histogram_bins = 0

    def __init__(self, space: "DensitySpace", request: Request) -> None:
        density, self.space, self.searching = space.density, space, request.merging
        chains = request.chains * density.population(request.chains * request.rungs)
        super().__init__(request.seed, chains, request.rungs, space.landscape, space.draws)
        self.spread, self.layout = Spread(World(), range(1), 1), {}
        self.observables = (*BRIDGE, *map(str, range(density.dim)))
        self._columns = [*range(density.dim), -compiled.padding, 1 - compiled.padding]
        self._set(np.resize(space.points, (chains * request.rungs, density.dim + 2)))
        self.shelves = np.resize(space.points, (SHELVES, density.dim + 2))
        self.settled = np.full(density.dim + 2, np.nan)
        space.latest = self

    def get(self) -> Floats:
        """[slot, coordinate, then the log prior and the energy]."""
        return np.asarray(self.points)[:, self._columns]

    def _set(self, points: Floats) -> None:
        np.asarray(self.points)[:, self._columns] = points
        self.forget()

    def use_ladder(self, temperatures: Floats) -> None:
        if temperatures[0] == 0:
            raise ValueError("a density cannot be annealed to T = 0")
        most = 1024 if self.space.density.step else 64
        picks = np.linspace(0, len(temperatures) - 1, min(most, len(temperatures))).round()
        self.anchors = temperatures[picks.astype(int)]
        kept = 1.0 if 1 in temperatures else temperatures[0]
        self.space.draws.beta = np.nan if self.searching else 1 / kept
        self._renew()

    def _renew(self) -> None:
        proposals, self.log_z = self.space.proposals(self.anchors, self.searching)
        self.scores = np.zeros((len(self.anchors), compiled.score_columns))
        np.asarray(self.bridges)[:] = 0
        self.use(proposals, self.scores)

    def adapt(self, sweep: int, last: bool) -> None:
        """Strays go to the modes, since jumps cannot reach what the mixture does not cover."""
        space, points = self.space, self.get()
        space.adapt(sweep, self.anchors, self.scores, last)
        strays = space.strays(points[:, -2] - points[:, -1], np.ravel(self.beta))
        if strays.any() and not self.searching:
            tops = space.modes.means[:1].copy()
            points[strays] = np.append(tops, space.evaluate(tops))
            self._set(points)
        self._renew()

    def _polished(self, walker: Floats) -> Floats:
        if (walker == self.settled).all():
            return walker
        top = self.space.summit(walker[:-2], walker[-2] - walker[-1]).means
        return np.append(top[0], self.space.evaluate(top))

    def _best_walker(self) -> Floats:
        points = self.get()
        return points[np.argmin(points[:, -1] - points[:, -2])]

    def quench(self, sweep: int) -> Floats:
        """Of the best point seen, since a climb is too dear to make for every walker."""
        best = np.asarray(self.space.landscape.best)
        return -self.space.summit(best[1:].copy(), -best[0]).heights[None]

    def settle(self, sweep: int) -> None:
        """All walkers become the mode above the best of them or, at first, the best point seen."""
        walker, best = self._best_walker(), np.array(self.space.landscape.best)
        if (
            best[0] < min(self.shelves[:, -1] - self.shelves[:, -2])
            and not (walker == self.settled).all()
        ):
            walker = np.append(best[1:], (0, best[0]))
        self.settled = self._polished(walker)
        self._set(self.settled)
        self.refresh()

    def shelve(self, shelf: int) -> None:
        self.shelves[shelf] = self._best_walker()

    def merge(self, shelf: int) -> None:
        old, new = self.shelves[shelf], self._best_walker()
        self.settled = self.shelves[shelf] = (
            new if new[-1] - new[-2] <= old[-1] - old[-2] else old.copy()
        )
        self._set(self.settled)

    def reached(self, target: float) -> bool:
        return bool(self.space.landscape.best[0] <= target * self.space.landscape.gain)

    def save(self) -> Tree:
        return {
            "points": self.get().reshape(self.chains, self.rungs, -1),
            "best_energy": np.array(self.space.landscape.best[:1]) / self.space.landscape.gain,
            "log_z_guesses": self.log_z[[0, -1]],
            "scores": self.scores,
            "bridges": np.array(self.bridges),
            "shelves": self.shelves,
            "settled": self.settled,
        }

    def restore(self, tree: Tree) -> None:
        points = np.asarray(tree["points"]).reshape(-1, len(self._columns))
        self.space.recognise(points)
        self._set(points)
        self.scores[:], np.asarray(self.bridges)[:] = tree["scores"], tree["bridges"]
        self.shelves, self.settled = np.array(tree["shelves"]), np.array(tree["settled"])
