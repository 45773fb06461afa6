"""The results of lattices and graphs."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pytemper.analysis.equilibration import Doubt
from pytemper.analysis.measurements import Estimate
from pytemper.analysis.thermodynamics import System, Values
from pytemper.core.arrays import Floats
from pytemper.results import Result
from pytemper.spins import diagnostics
from pytemper.spins.graph import Graph
from pytemper.spins.graph_file import GraphFile
from pytemper.spins.lattice import Lattice
from pytemper.spins.packing import decode

COUPLINGS = {"ferro": "ferromagnetic", "bimodal": "+-J", "gaussian": "Gaussian"}


def overlap_densities(counts: NDArray[Any], sites: int) -> tuple[Floats, Floats]:
    """The overlaps of a [..., bin] histogram's bins, and the densities there."""
    bins = counts.shape[-1]
    edges = np.ceil(np.arange(bins + 1) * (sites + 1) / bins - 0.5)
    with np.errstate(all="ignore"):
        density = counts / counts.sum(-1, keepdims=True) / (2 * np.diff(edges) / sites)
    return (edges[:-1] + edges[1:] - 1) / sites - 1, density


class SpinSystem(System):
    def derived(self, means: Values) -> Values:
        if "q2" not in means:
            return means
        q2, u4 = means["q2"], means["q4"] / (means["q2"] * means["q2"])
        means = means | {"u4": u4, "binder": (3 - u4) / 2}
        means["spin_glass_susceptibility"] = self.sites * q2
        if "q2_wave" in means:
            # Noise can take the ratio below 1 where the length is next to nothing.
            excess = np.maximum(q2 / means.pop("q2_wave") - 1, 0)
            wave_number = round(2 * math.sin(math.pi / self.side), 12)
            means["xi_over_l"] = np.sqrt(excess) / (wave_number * self.side)
        return means


class SpinResult(Result):
    """Energies at each temperature are per spin."""

    @property
    def model(self) -> Any:
        """Rebuilt from the job."""
        raise NotImplementedError

    @property
    def _shape(self) -> list[int]:
        raise NotImplementedError

    def _decoded(self, group: str, name: str) -> NDArray[np.int8]:
        return decode(self._part(group)[name], self._part("walkers"), self._shape)

    @property
    def system(self) -> System:
        return SpinSystem(math.prod(self._shape), max(self._shape))

    @property
    def best_energy(self) -> Any:
        energies = np.asarray(self._part("walkers")["best_energy"])
        return energies if self.samples > 1 else float(energies[0])

    @cached_property
    def best_state(self) -> NDArray[np.int8]:
        return self._by_sample(self._decoded("walkers", "best_state"))

    @cached_property
    def objective(self) -> float | None:
        from_file = self.started and "labels" in self.job["model"]
        return self.model.objective(self.best_state) if from_file else None

    @cached_property
    def final_states(self) -> NDArray[np.int8]:
        """[walker, *shape]: the replicas of the coldest rung, then those of the next."""
        states = self._decoded("walkers", "states")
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
        return overlap_densities(counts, self.system.sites)

    def _more(self) -> dict[str, Any]:
        return {} if self.objective is None else {"objective": self.objective}

    def _doubts(self) -> Iterator[Doubt]:
        data = (self.measurements, self.estimates, self._traffic("trips"), self.model)
        yield from diagnostics.doubts(*data)

    def _pooled(self, runs: list[Any]) -> Result:
        from pytemper.spins.pooled import PooledSpins

        return PooledSpins(runs)

    def _crossing_signs(self) -> dict[str, int]:
        crosses = "xi_over_l" in self.estimates and not self.is_search
        return {"xi_over_l": 1, "u4": -1} if crosses else {}

    def _sizeless_model(self) -> dict[str, Any]:
        aspect = [side / self.system.side for side in self._shape]
        return self.job["model"] | {"shape": aspect, "samples": 0, "seed": 0}


class LatticeResult(SpinResult):
    kind: ClassVar[str] = "lattice"

    @cached_property
    def model(self) -> Lattice:
        """Rebuilt from the job. Its `coefficients(sample)` are a sample's disorder."""
        return Lattice(**self._model_options())

    @property
    def _shape(self) -> list[int]:
        return self.job["model"]["shape"]

    @property
    def model_name(self) -> str:
        return self._name(self.samples)

    def _name(self, samples: int) -> str:
        model = self.job["model"]
        couplings = COUPLINGS.get(str(model["couplings"]), "given")
        name = f"{' x '.join(map(str, self._shape))} lattice, {couplings} couplings"
        name += ", in a field" if model["field"] or model["random_field"] else ""
        return name + (f", {samples:,} samples" if samples > 1 else "")

    @property
    def _model_seed(self) -> int:
        return self.model.seed if self.job["model"]["seed"] and self.model.samples_differ else 0


class GraphResult(SpinResult):
    kind: ClassVar[str] = "graph"

    @cached_property
    def model(self) -> Any:
        """Rebuilt from the job."""
        options = self._model_options()
        return (GraphFile if "labels" in options else Graph)(**options)

    @property
    def elite_states(self) -> NDArray[np.int8]:
        """[walker, node]: the good, distinct states that `solve` was last working on."""
        return self._decoded("search", "elite").reshape(-1, *self._shape)

    @property
    def _shape(self) -> list[int]:
        return self.job["model"]["field"]["shape"]

    @property
    def model_name(self) -> str:
        return f"graph of {self._shape[0]:,} nodes and {self.job['model']['i']['shape'][0]:,} edges"
