"""The result of a lattice."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.analysis import equilibration
from pytemper.analysis.equilibration import Doubt
from pytemper.analysis.errors import Floats
from pytemper.analysis.measurements import Estimate
from pytemper.analysis.observables import System, Values
from pytemper.models import Lattice
from pytemper.models.spins import decode
from pytemper.results.base import Result

COUPLINGS = {"ferro": "ferromagnetic", "bimodal": "+-J", "gaussian": "Gaussian"}


class LatticeResult(Result):
    @cached_property
    def model(self) -> Any:
        """Rebuilt from the job. Its `coefficients(sample)` are a sample's disorder."""
        return Lattice(**self._model_options())

    @property
    def _shape(self) -> list[int]:
        return self.job["model"]["shape"]

    @property
    def model_name(self) -> str:
        model = self.job["model"]
        couplings = COUPLINGS.get(str(model["couplings"]), "given")
        name = f"{' x '.join(map(str, self._shape))} lattice, {couplings} couplings"
        name += ", in a field" if model["field"] or model["random_field"] else ""
        return name + (f", {self.samples:,} samples" if self.samples > 1 else "")

    @property
    def system(self) -> System:
        return System(math.prod(self._shape), max(self._shape))

    @property
    def best_energy(self) -> Any:
        energies = np.asarray(self._part("walkers")["best_energy"])
        return energies if self.samples > 1 else float(energies[0])

    @cached_property
    def best_state(self) -> NDArray[np.int8]:
        return self._by_sample(decode(self._part("walkers"), "best_state", self._shape))

    @cached_property
    def objective(self) -> float | None:
        from_file = self.started and "labels" in self.job["model"]
        return self.model.objective(self.best_state) if from_file else None

    @cached_property
    def final_states(self) -> NDArray[np.int8]:
        """[walker, *shape]: the chains of the coldest rung, then those of the next."""
        states = decode(self._part("walkers"), "states", self._shape)
        return self._by_sample(states.reshape(-1, *states.shape[2:]), 1)

    def overlap_distribution(self, sample: int | None = None) -> tuple[Floats, Floats, Floats]:
        """The overlaps q, then the [temperature, q] density P(q) and its error over samples.

        It is counted over the last half to three quarters of the measurements.
        """
        self._estimate("q2", sample)
        overlaps, density = self._overlap_densities()
        if sample is not None or self.samples == 1:
            return overlaps, density[:, sample or 0], np.full_like(density[:, 0], np.inf)
        flat = density.swapaxes(1, 2).reshape(-1, self.samples)
        average, bins = self._disorder_average({"p": flat})["p"], len(overlaps)
        return overlaps, average.mean.reshape(-1, bins), average.error.reshape(-1, bins)

    def _disorder_average(self, values: Values) -> dict[str, Estimate]:
        return self.measurements.disorder_average(values)

    def _overlap_densities(self) -> tuple[Floats, Floats]:
        """The overlaps, and the [temperature, sample, overlap] densities."""
        counts = np.asarray(self._part("records")["histograms"]).sum(0)[self._order]
        sites, bins = self.system.sites, counts.shape[-1]
        edges = np.ceil(np.arange(bins + 1) * (sites + 1) / bins - 0.5)
        with np.errstate(all="ignore"):
            density = counts / counts.sum(-1, keepdims=True) / (2 * np.diff(edges) / sites)
        return (edges[:-1] + edges[1:] - 1) / sites - 1, density

    def _more(self) -> dict[str, Any]:
        return {} if self.objective is None else {"objective": self.objective}

    def _doubts(self) -> Iterator[Doubt]:
        data = (self.measurements, self.estimates, self._traffic("trips"), self.model)
        yield from equilibration.lattice_doubts(*data)
