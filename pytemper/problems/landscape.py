"""One chain of a model that is written in Python, with its move and its search."""

import math
from abc import abstractmethod
from collections.abc import Mapping

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.core.model import Capability, Chain, Landscape, Parts
from pytemper.core.move import PythonMove
from pytemper.core.observable import PlainObservables, StateFunction
from pytemper.core.search import KEPT_STATES, Search
from pytemper.core.streams import Streams
from pytemper.core.walkers import Request
from pytemper.kernels import numerics
from pytemper.kernels.purposes import Purpose
from pytemper.parallel.world import World
from pytemper.problems.walkers import ListWalkers, Point, State, pack, unpack
from pytemper.storage.tree import Tree

CAPABILITIES = frozenset(
    {Capability.EXCHANGE, Capability.STASH, Capability.QUENCH, Capability.MERGE}
)
QUENCH_SWEEPS = 8


class PythonLandscape(Landscape):
    """States have `size` numbers, and a sweep of one makes `proposals` proposals."""

    reversible = True  # whether a sweep obeys detailed balance
    observables: Mapping[str, StateFunction] = {}

    def __init__(self, chain: Chain, start: Point, size: int, proposals: int) -> None:
        self.streams, self.size, self.proposals = Streams(chain.seed), size, proposals
        self.best = self.start = start
        self._evaluations = 0
        if saved := chain.saved:
            (self.best,) = self.recognised(saved["best_state"], np.array([saved["best_energy"]]))
            self._evaluations = stored.whole(saved, "evaluations")
        fresh = chain.first and not saved
        self.probe = self.probe_values() if fresh else np.asarray((saved or {}).get("probe", []))

    @abstractmethod
    def probe_values(self) -> Floats:
        """The energies of a few states that no seed affects."""

    @abstractmethod
    def point(self, state: State, source: str) -> Point:
        """A read-only copy of a state, with its energy. A fault is blamed on `source`."""

    @abstractmethod
    def sweep(self, point: Point, beta: float, rng: np.random.Generator) -> Point:
        """One sweep of one walker. It must `offer` what may be the best point."""

    def allowed_point(self, state: State, source: str) -> Point:
        if (point := self.point(state, source)).energy == math.inf:
            raise ValueError(f"{source} gave a state of infinite energy")
        self.offer(point)
        return point

    def offer(self, point: Point) -> None:
        if point.energy < self.best.energy:
            self.best = point

    def counted_sweep(self, point: Point, beta: float, rng: np.random.Generator) -> Point:
        self._evaluations += self.proposals
        return self.sweep(point, beta, rng)

    def recognised(self, packed: State, energies: Floats) -> list[Point]:
        """Stored points, if the user's code still gives their states their energies."""
        points = []
        for row, energy in zip(np.asarray(packed), energies.tolist(), strict=True):
            try:
                now, state = self.point(unpack(row), "its problem")
                if not math.isclose(now, energy, rel_tol=1e-9):
                    raise ValueError(f"a stored state cost {energy:.12g}, and now costs {now:.12g}")
            except ValueError as error:
                raise ValueError(f"the output holds a different job: {error}") from None
            points.append(Point(energy, state))
        return points

    @property
    def evaluations(self) -> int:
        return self._evaluations

    @property
    def descent_cost(self) -> int:
        return QUENCH_SWEEPS * self.proposals

    def ladder_length(self, t_min: float, t_max: float) -> float:
        return math.sqrt(self.size) * float(numerics.logs(t_max / t_min))

    def parts(self, request: Request, world: World) -> Parts:
        walkers = ListWalkers(self, request)
        observables = [PlainObservables(self.observables, walkers)] if self.observables else []
        return Parts(walkers, _Move(walkers), observables, _Search(walkers, request.searching))

    def save(self) -> Tree:
        best = {"best_energy": self.best.energy, "best_state": pack([self.best.state])}
        return best | {
            "evaluations": self.evaluations,
            "cold": self.scales.cold,
            "probe": self.probe,
        }


class _Move(PythonMove):
    def __init__(self, walkers: ListWalkers) -> None:
        self.walkers, self.reversible = walkers, walkers.landscape.reversible

    def on_sweep(self, betas: list[float], sweep: int, excursion: bool) -> None:
        landscape, points = self.walkers.landscape, self.walkers.points
        purpose = Purpose.EXCURSION if excursion else Purpose.PROPOSAL
        for slot, beta in enumerate(betas):
            rng = landscape.streams(purpose, slot, sweep)
            points[slot] = landscape.counted_sweep(points[slot], beta, rng)


class _Search(Search):
    """States have no known parts, so a merge keeps the better one whole."""

    def __init__(self, walkers: ListWalkers, keeping: bool) -> None:
        self.walkers, self.landscape = walkers, walkers.landscape
        self.kept = [self.landscape.start] * KEPT_STATES * keeping

    def quench(self, sweep: int) -> Floats:
        point, rng = self.walkers.points[0], self.landscape.streams(Purpose.QUENCH, 0, sweep)
        for _ in range(QUENCH_SWEEPS):
            point = self.landscape.counted_sweep(point, math.inf, rng)
        return np.array([[point.energy]])

    def descend(self, sweep: int) -> None:
        """Cooling has done the descent, but may have passed through a new best state."""
        if self.landscape.best.energy < min(point.energy for point in self.kept):
            self.walkers.points[0] = self.landscape.best
        self.walkers.energies()

    def keep(self, place: int) -> None:
        self.kept[place] = self.walkers.points[0]

    def merge(self, place: int) -> None:
        points = self.walkers.points
        points[0] = self.kept[place] = min(points[0], self.kept[place], key=lambda p: p.energy)

    def save(self) -> Tree:
        return {"kept": pack([point.state for point in self.kept])} if self.kept else {}

    def restore(self, tree: Tree) -> None:
        if self.kept:
            if len(packed := np.asarray(tree["kept"])) != KEPT_STATES:
                raise stored.invalid("kept", f"has {len(packed)} states")
            self.kept = [self.landscape.point(unpack(row), "its problem") for row in packed]
