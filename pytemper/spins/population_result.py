"""The result of population annealing on a lattice or a graph, and its report."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pytemper.analysis import populations
from pytemper.analysis.measurements import Estimate
from pytemper.core.arrays import Floats
from pytemper.reports import population
from pytemper.reports.base import REPORTS
from pytemper.reports.panels import Panel, Runs
from pytemper.results.population import PopulationResult
from pytemper.spins.population import unpacked
from pytemper.spins.report import SpinReport
from pytemper.spins.result import GraphResult, LatticeResult, SpinResult, overlap_densities

OF_PAIRS = ("q2", "q4", "link_overlap", "q2_wave")


class SpinPopulationResult(PopulationResult, SpinResult):
    @property
    def best_energy(self) -> float:
        return float(self._space["best_energy"])

    @cached_property
    def best_state(self) -> NDArray[np.int8]:
        return np.array(self._space["best_state"])

    @cached_property
    def final_states(self) -> NDArray[np.int8]:
        """[walker, *shape]: one run's population after another's."""
        packed = self._of_runs(self._part("walkers")["states"])
        return unpacked(packed, self.system.sites).reshape(-1, *self._shape)

    def _model_estimates(self) -> dict[str, Estimate]:
        own, pairs = self._observed(), self._runs.paired()
        # The kernel counts a pair's value twice, in its second run.
        overlaps = {name: pairs.means(own.pop(name)[1::2] / 2) for name in OF_PAIRS if name in own}
        values = {name: self._runs.means(means) for name, means in own.items()}
        values |= self.system.derived(overlaps)
        return {name: populations.estimate(each, self._rarest) for name, each in values.items()}

    @np.errstate(all="ignore")
    def overlap_distribution(self, sample: int | None = None) -> tuple[Floats, Floats, Floats]:
        """The overlaps q, then the [temperature, q] density P(q) and its error."""
        self._estimate("q2", sample)
        overlaps, densities = overlap_densities(self._levels("histograms")[1::2], self.system.sites)
        found = populations.estimate(self._runs.paired().means(densities))
        return overlaps, found.mean, found.error


class LatticePopulationResult(SpinPopulationResult, LatticeResult):
    kind: ClassVar[str] = "lattice population"


class GraphPopulationResult(SpinPopulationResult, GraphResult):
    kind: ClassVar[str] = "graph population"


class SpinPopulationReport(SpinReport):
    kind: ClassVar[str] = LatticePopulationResult.kind
    result: Any

    def findings(self) -> Iterator[str]:
        yield from population.findings(self.result)
        yield from super().findings()

    @classmethod
    def panels(cls, runs: Runs) -> Iterator[Panel]:
        return population.curves(runs, list(map(cls.axis, ("energy", "specific_heat", "q2"))))


REPORTS[GraphPopulationResult.kind] = SpinPopulationReport
