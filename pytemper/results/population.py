"""What the results of population annealing share, whatever the model."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.analysis import equilibration, populations
from pytemper.analysis.equilibration import Doubt
from pytemper.analysis.measurements import Estimate, Measurements
from pytemper.analysis.populations import WeightedRuns
from pytemper.analysis.thermodynamics import Values
from pytemper.core.arrays import Floats
from pytemper.results.base import Result
from pytemper.storage.tree import Tree


class PopulationResult(Result):
    """Of the last round that reached `t_min` or, before any has, of the levels so far."""

    def __init__(self, tree: Tree) -> None:
        super().__init__(tree)
        self._lead = tree.get("earlier") or tree.get("anneal", {})
        self._annealed = self.started and bool("earlier" in tree or tree["step"]["annealed"])
        self.tuning = self.started and not len(self.temperatures)

    def _levels(self, name: str) -> Floats:
        """A record, as [run, level, ...] with the coldest level first."""
        return np.asarray(self._part("levels")[name])[::-1].swapaxes(0, 1)

    @property
    def _space(self) -> Tree:
        self._part("walkers")
        return self._tree["space"]

    def _of_runs(self, stored: Any) -> NDArray[Any]:
        """Of an array by row, all but the pilot's."""
        return np.asarray(stored)[self._lead["pilots"] :]

    @cached_property
    def _runs(self) -> WeightedRuns:
        return WeightedRuns(self._levels("log_z"))

    @property
    def temperatures(self) -> Floats:
        return np.array(self._lead.get("levels", {}).get("temperatures", []))[::-1]

    @property
    def population(self) -> int:
        """The walkers in each independent run."""
        families: Any = self._part("families")
        return families.shape[1]

    @property
    @np.errstate(all="ignore")
    def family_size(self) -> Floats:
        """At each temperature, rho_t: how many walkers share a walker's first ancestor."""
        return self._runs.means(self._levels("family_sizes"))[0]

    @property
    def occupancy(self) -> Floats:
        """Every level is measured once."""
        return np.ones(len(self.temperatures)) / max(len(self.temperatures), 1)

    @property
    def minima(self) -> Floats:
        return np.zeros(0)

    @property
    def minima_sweeps(self) -> NDArray[np.int64]:
        return np.zeros(0, np.int64)

    @property
    def sample_round_trips(self) -> NDArray[np.int64]:
        return np.zeros(1, np.int64)

    @property
    def trace(self) -> dict[str, NDArray[Any]]:
        """The first run's mean total "energy" at the "sweep" that ended each "temperature"."""
        temperatures = self.temperatures[::-1]
        return {
            "sweep": np.asarray(self._part("levels")["sweeps"]).astype(np.int64),
            "energy": self._levels("means")[0, ::-1, 0] * temperatures,
            "temperature": temperatures,
        }

    @cached_property
    def measurements(self) -> Measurements:
        raise ValueError("population annealing keeps no bins of sweeps")

    # Averages

    def _observed(self) -> Values:
        """Each run's [run, level] means of the model's own observables."""
        means = self._levels("means")
        return {n: means[..., 2 + i] for i, n in enumerate(self._part("levels")["names"].split())}

    def _model_estimates(self) -> dict[str, Estimate]:
        raise NotImplementedError

    @property
    def _rarest(self) -> float:
        """States that hold less than this share of the weight may have no walker."""
        return 1 / (self.population * self.job["chains"])

    @np.errstate(all="ignore")
    def _estimates(self) -> dict[str, Estimate]:
        if not len(self.temperatures):
            return {}
        runs, sites = self._runs, self.system.sites
        means, variances = np.moveaxis(self._levels("means")[..., :2], 2, 0)
        energy, free = runs.means(means), -runs.log_mean() / sites
        offsets, shifts = means - energy[0], energy - energy[0]
        heat = runs.means(variances + offsets * offsets) - shifts * shifts
        gap, unseen = populations.RARE_EXCITATION, self._rarest / sites
        found = {
            "energy": populations.estimate(energy / sites, gap * unseen),
            "specific_heat": populations.estimate(heat / sites, gap * gap * unseen),
            "free_energy": populations.estimate(free - free[:, -1:]),
            "absolute_free_energy": populations.estimate(free),
        }
        scaled, t = found["energy"], self.temperatures
        found["energy"] = Estimate(
            scaled.mean * t, scaled.error * t, scaled.left_out * t, scaled.independent
        )
        return found | self._model_estimates()

    def _doubts(self) -> Iterator[Doubt]:
        message = "the population has not yet reached t_min"
        levels = len(self.temperatures)
        yield equilibration.everywhere("measurements", message, levels, not self._annealed)
        with np.errstate(all="ignore"):
            records = self._levels("family_sizes"), self._levels("drifts")
            found = list(self._runs.doubts(*records, self.population))
        yield from found

    def _same_function(self, other: Any) -> bool:
        return True

    def _pooled(self, runs: list[Any]) -> Result:
        raise ValueError(
            "runs of population annealing have different temperatures, and cannot be pooled: "
            "load each by itself, or give one run more chains"
        )

    def table(self) -> Tree:
        sizes = (
            {"population": self.population, "family_size": self.family_size} if self.started else {}
        )
        return super().table() | sizes
