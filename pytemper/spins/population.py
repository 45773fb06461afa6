"""A population of spins, held by the engine that would hold a ladder of as many walkers."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from pytemper.core import observable, stored
from pytemper.core.arrays import Array, Floats, Ints
from pytemper.core.move import PythonMove
from pytemper.core.population import Population
from pytemper.core.records import ENERGY_SUMS
from pytemper.core.walkers import Request
from pytemper.kernels import core
from pytemper.kernels.recorder import BinRecorder
from pytemper.parallel.world import World
from pytemper.spins.engines.base import SpinWalkers
from pytemper.spins.packing import Spins, Words, check_words, spins_of
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.spins.graph import Graph
    from pytemper.spins.lattice import Lattice

LOG_2 = 0.6931471805599453
MOST_FLIPS = 3e11  # in one round


class _Stay(PythonMove):
    def on_sweep(self, betas: list[float], sweep: int, excursion: bool) -> None:
        pass


class SpinPopulation(Population):
    """Rows 2k and 2k + 1 are paired walker by walker, so overlaps are between independent runs.

    If `in_rungs`, a row is a replica whose walkers are its rungs. Otherwise every walker is a
    replica. A slot's level is its row, so that the observables' kernels sum each row apart.
    """

    # Resampling and measuring cost about as much as the fewest.
    sweep_range: ClassVar[tuple[int, int]] = (8, 128)

    def __init__(self, model: "Lattice | Graph", in_rungs: bool) -> None:
        self.model, self.in_rungs, self._landscape = model, in_rungs, model.landscape(None)
        self._lowest = np.inf  # by the kernels' rounded coefficients
        self._best = np.ones(model.shape, np.int8)
        self._holding_best: tuple[Words, int] | None = None  # all spins then, and its slot

    def _request(self, seed: int, rows: int, size: int) -> Request:
        shape = (rows, size) if self.in_rungs else (rows * size, 1)
        return Request(seed, *shape, paired=True, population=True)

    def arrange(self, seed: int, rows: int, size: int, pilots: int, lead_in: bool) -> None:
        self._best_state()
        parts = self._landscape.parts(self._request(seed, rows, size), World())
        assert isinstance(parts.walkers, SpinWalkers)
        self.walkers, self.move = parts.walkers, parts.move
        self.observable = observable.joined(parts.observables, 1)
        self.names, self.histogram_bins = self.observable.names, self.observable.histogram_bins
        slots = np.arange(rows * size)
        self._slots = slots.reshape(rows, size) if self.in_rungs else slots.reshape(size, rows).T
        self._temperatures = core.Temperatures(self.walkers.replicas, self.walkers.rungs)
        np.asarray(self._temperatures.level).flat[self._slots] = np.arange(rows).repeat(size)

    def draw(self, most_evaluations: float) -> Floats:
        """New walkers have random spins."""
        return np.full(len(self._slots), self.model.sites * LOG_2)

    def energies(self) -> Floats:
        energies = self.walkers.energies().ravel()
        if energies.min() < self._lowest:
            self._lowest = float(energies.min())
            self._holding_best = self.walkers.spins.copy(), int(energies.argmin())
        return energies[self._slots]

    def _states(self) -> Spins:
        return self.walkers.states().reshape(-1, self.model.sites)

    def _best_state(self) -> Spins:
        """Unpacking states costs several sweeps, so it waits until one is asked for."""
        if self._holding_best:
            (then, slot), now = self._holding_best, self.walkers.spins.copy()
            self.walkers.put(then)
            self._best = self._states()[slot].reshape(self.model.shape).copy()
            self.walkers.put(now)
            self._holding_best = None
        return self._best

    def copy(self, targets: Ints, sources: Ints) -> None:
        self.walkers.copy(self._slots.flat[targets], self._slots.flat[sources])

    def sweep(self, beta: float, start: int, stop: int) -> None:
        np.asarray(self._temperatures.beta)[:] = beta
        self.move.use_ladder(np.array([1 / beta]))
        self.move.run(self._temperatures, start, stop)

    def measure(self) -> tuple[Floats, Ints]:
        rows, size = self._slots.shape
        betas, first = np.ones(rows), len(ENERGY_SUMS)
        sums = np.zeros((1, rows, first + len(self.names), 1))
        histograms = np.zeros((rows, 1, self.histogram_bins), np.int64)
        arrays = sums, np.zeros((1, rows), np.int64), np.full((rows, 1), np.nan), histograms
        recorder = BinRecorder(self.observable, 1, 0, 1, betas, *arrays, np.zeros((1, 2)), 1)
        core.advance(self.walkers, self._temperatures, _Stay(), core.Rule(betas), recorder, 0, 1)
        return sums[0, :, first:, 0] / size, histograms[:, 0]

    def length(self, beta: float, end: float) -> float:
        """Below the cold scale, the energy's spread is taken to fall as T^2."""
        scales = self._landscape.scales
        slope = self._landscape.ladder_length(scales.cold, 2 * scales.cold) * 2

        def from_hot(reduced: float) -> float:
            return reduced if reduced < 0.7 else 1.4 - 0.49 / reduced

        return slope * (from_hot(end * scales.cold) - from_hot(beta * scales.cold))

    def cold(self) -> float:
        return self._landscape.scales.cold

    def memory(self, walkers: int) -> int:
        return (
            2 * self.model.memory(self._request(0, 2, walkers // 2), 1)
            + 3 * walkers * self.model.sites
        )

    @property
    def most_work(self) -> float:
        return MOST_FLIPS / (self.model.sites + self.model.links + 200) * 3

    def save_walkers(self) -> Tree:
        return {"states": np.packbits(self._states() < 0, -1, "little")[self._slots]}

    def save(self) -> Tree:
        best = self._best_state()
        energies = {"best_energy": self.model.energy(best), "rounded_best_energy": self._lowest}
        return energies | {"best_state": best}

    def restore(self, tree: Tree, walkers: Tree) -> None:
        self._lowest = float(stored.finite(tree, "rounded_best_energy", ()))
        self._best = stored.array(tree, "best_state", self.model.shape, -1, 1).astype(np.int8)
        shape = (*self._slots.shape, -(-self.model.sites // 8))
        packed = np.asarray(check_words(walkers, "states", shape, np.uint8)).reshape(-1, shape[-1])
        states = unpacked(packed[np.argsort(self._slots, None)], self.model.sites)
        slots = self.walkers.replicas, self.walkers.rungs, 1
        self.walkers.set_states(states.reshape(*slots, *self.model.shape))


def unpacked(packed: Array, sites: int) -> Spins:
    """Stored [..., byte] states as [..., site] spins."""
    return spins_of(np.unpackbits(packed, -1, sites, "little"))
