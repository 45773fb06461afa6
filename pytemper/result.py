"""What a run found. Reading a result is never collective."""

import itertools
import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper import checks
from pytemper.analysis import equilibration, scaling
from pytemper.analysis.errors import Floats
from pytemper.analysis.measurements import Estimate, Measurements
from pytemper.analysis.observables import System
from pytemper.methods import METHODS
from pytemper.models import MODELS
from pytemper.models.spins import decode
from pytemper.storage.tree import Tree


def _plain(value: Any) -> Any:
    """As JSON data, in which what is not finite is null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Result:
    """One run, finished or not. Where a method takes `sample`, it picks one of an ensemble."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.job: dict[str, Any] = json.loads(tree["job"])
        self.finished: bool = bool(tree.get("finished", False))
        self.sweeps: int = tree.get("sweep", 0)
        self.seed: int = self.job["seed"]
        self.samples: int = self.job["model"]["samples"]
        self.is_search: bool = METHODS[self.job["method"]["kind"]].searches

    def __repr__(self) -> str:
        state = "finished" if self.finished else "unfinished"
        return f"<Result of {self.job['method']['kind']}, {self.sweeps:,} sweeps, {state}>"

    @cached_property
    def model(self) -> Any:
        """The model, rebuilt from the job. A lattice's `coefficients(sample)` gives its disorder."""
        options = {
            name: np.asarray(self._tree["inputs"][name]) if isinstance(value, dict) else value
            for name, value in self.job["model"].items()
        }
        return MODELS[options.pop("kind")](**options)

    @property
    def started(self) -> bool:
        return "sweep" in self._tree

    def _part(self, name: str) -> Tree:
        if not self.started:
            raise ValueError("this run has no checkpoint yet")
        return self._tree[name]

    def _by_sample(self, values: NDArray[Any], axis: int = 0) -> Any:
        """Only an ensemble has an axis for samples, which comes first."""
        values = np.moveaxis(values, axis, 0)
        return values if self.samples > 1 else values[0]

    # States and minima

    @property
    def best_energy(self) -> Any:
        """The lowest total energy seen; an array of one per sample in an ensemble."""
        energies = np.asarray(self._part("walkers")["best_energy"])
        return energies if self.samples > 1 else float(energies[0])

    @cached_property
    def best_state(self) -> NDArray[np.int8]:
        return self._by_sample(
            decode(self._part("walkers"), "best_state", self.job["model"]["shape"])
        )

    @cached_property
    def final_states(self) -> NDArray[np.int8]:
        """[walker, *shape]: the chains of the coldest rung, then those of the next."""
        states = decode(self._part("walkers"), "states", self.job["model"]["shape"])
        return self._by_sample(states.reshape(-1, *states.shape[2:]), 1)

    @property
    def minima(self) -> Floats:
        """The total energies of quenches to T = 0, in the order of `minima_sweeps`."""
        return self._by_sample(np.asarray(self._part("minima")["energies"]), 1)

    @property
    def minima_sweeps(self) -> NDArray[np.int64]:
        return np.asarray(self._part("minima")["sweeps"])

    @property
    def trace(self) -> dict[str, NDArray[Any]]:
        """The first walker's "sweep", total "energy" and "temperature", thinned."""
        energy, temperature = np.asarray(self._part("trace")["points"]).T
        sweeps = self._part("trace")["stride"] * np.arange(1, len(energy) + 1)
        return {"sweep": sweeps, "energy": energy, "temperature": temperature}

    # Measurements

    @cached_property
    def _order(self) -> NDArray[np.int64]:
        """A given annealing schedule need not fall."""
        return np.argsort(self._tree.get("records", {}).get("temperatures", []), kind="stable")

    @property
    def temperatures(self) -> Floats:
        """Ascending; empty for a search that holds no temperature for long."""
        return np.asarray(self._tree.get("records", {}).get("temperatures", []))[self._order]

    @property
    def tuning(self) -> bool:
        return self.sweeps < self.job["tune_sweeps"]

    @cached_property
    def measurements(self) -> Measurements:
        """All bins since tuning ended, burn-in included."""
        records, shape = self._part("records"), self.job["model"]["shape"]
        used = 0 if self.tuning else None
        return Measurements(
            names=records["names"].split(),
            temperatures=self.temperatures,
            sums=np.asarray(records["sums"])[:used].take(self._order, 1),
            counts=np.asarray(records["counts"])[:used, self._order],
            origins=np.asarray(records["origins"])[self._order],
            system=System(math.prod(shape), max(shape)),
            samples_per_word=self._tree["walkers"].get("samples_per_word", 1),
        )

    def _counted(self, sample: int | None = None) -> Measurements:
        data = self.measurements if self.is_search else self.measurements.after_burn_in()
        if sample is None:
            return data
        return data.sample(checks.whole("sample", sample, 0, self.samples - 1))

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        if "records" not in self._tree:
            return {}
        estimates = self._counted().estimates()
        return {k: e for k, e in estimates.items() if k != "free_energy" or not self.is_search}

    def _estimate(self, name: str, sample: int | None) -> Estimate:
        if not self.estimates:
            raise ValueError("this run has measured nothing; a search gives best_energy and minima")
        if name not in self.estimates:
            raise ValueError(
                f"this run has no observable {name!r}: {checks.hint(name, self.estimates)}"
            )
        return (self.estimates if sample is None else self._counted(sample).estimates())[name]

    def mean(self, name: str, sample: int | None = None) -> Floats:
        """An observable at each temperature; in an ensemble, its disorder average."""
        return self._estimate(name, sample).mean.copy()

    def error(self, name: str, sample: int | None = None) -> Floats:
        """The standard error of `mean`; infinite where there is too little to tell it from."""
        return self._estimate(name, sample).error.copy()

    def by_sample(self) -> dict[str, Floats]:
        """Every sample's thermal averages at once, as [temperature, sample] arrays."""
        values = self._counted().by_sample()
        return {name: values[name] for name in self.estimates if name in values}

    def reweight(
        self, name: str, temperatures: Any, sample: int | None = None
    ) -> tuple[Floats, Floats]:
        """The mean and error of "energy" or "specific_heat" at temperatures between levels."""
        name = checks.choice("observable to reweight", name, ("energy", "specific_heat"))
        at = checks.array("temperatures", temperatures)
        if "traffic" not in self._tree:
            raise ValueError("reweighting needs a run on a ladder of temperatures")
        low, high = self.temperatures[[0, -1]]
        if not ((low <= at) & (at <= high)).all():
            raise ValueError(f"temperatures must lie within the ladder, {low:g} to {high:g}")
        estimate = self._counted(sample).reweighted(at.ravel())[name]
        return estimate.mean.reshape(at.shape), estimate.error.reshape(at.shape)

    def overlap_distribution(self, sample: int | None = None) -> tuple[Floats, Floats, Floats]:
        """The overlaps q, then the [temperature, q] density P(q) and its error over samples.

        It is counted over the last half to three quarters of the measurements.
        """
        self._estimate("q2", sample)
        counts = np.asarray(self._part("records")["histograms"]).sum(0)[self._order]
        sites, bins = self.measurements.system.sites, counts.shape[-1]
        edges = np.ceil(np.arange(bins + 1) * (sites + 1) / bins - 0.5)
        with np.errstate(all="ignore"):
            density = counts / counts.sum(-1, keepdims=True) / (2 * np.diff(edges) / sites)
        overlaps = (edges[:-1] + edges[1:] - 1) / sites - 1
        if sample is not None or self.samples == 1:
            return overlaps, density[:, sample or 0], np.full_like(density[:, 0], np.inf)
        flat = density.swapaxes(1, 2).reshape(-1, self.samples)
        average = self.measurements.disorder_average({"p": flat})["p"]
        return overlaps, average.mean.reshape(-1, bins), average.error.reshape(-1, bins)

    # The ladder

    def _traffic(self, name: str) -> NDArray[np.int64] | None:
        return np.asarray(self._tree["traffic"][name]) if "traffic" in self._tree else None

    @property
    def occupancy(self) -> Floats:
        """The share of measurements at each temperature."""
        if "records" not in self._tree:
            return np.zeros(0)
        visits = np.asarray(self._tree["records"]["counts"]).sum(0)[self._order]
        return visits / visits.sum() if visits.any() else np.ones(len(visits)) / len(visits)

    @property
    def acceptance(self) -> Floats:
        """The share of moves or swaps accepted between each level and the next."""
        moves = self._traffic("moves")
        return np.zeros(0) if moves is None else moves[1] / np.maximum(moves[0], 1)

    @property
    def flow(self) -> Floats:
        """At each level, the share of walkers that were at the cold end later than the hot."""
        flow = self._traffic("flow")
        return np.zeros(0) if flow is None else flow[1] / np.maximum(flow.sum(0), 1)

    @property
    def sample_round_trips(self) -> NDArray[np.int64]:
        """For each sample, its walkers' trips from the hot end to the cold and back."""
        trips = self._traffic("trips")
        return np.zeros(self.samples, np.int64) if trips is None or self.tuning else trips

    @property
    def round_trips(self) -> int:
        """After tuning, over all walkers and samples."""
        return int(self.sample_round_trips.sum())

    # Trust

    @cached_property
    def doubts(self) -> list[equilibration.Doubt]:
        """The reasons not to trust the averages. A search has none: it claims no equilibrium."""
        if self.is_search or not self.started:
            return []
        if self.tuning:
            everywhere = np.ones(len(self.temperatures), bool)
            return [equilibration.Doubt("measurements", "the run is still tuning", everywhere)]
        data = (self.measurements, self.estimates, self._traffic("trips"), self.model)
        return equilibration.doubts(*data)

    @property
    def equilibrated(self) -> bool:
        """Whether the run sampled and passed every check of equilibrium."""
        return self.started and not self.is_search and not self.doubts

    @property
    def trusted(self) -> NDArray[np.bool_]:
        """At each temperature, whether the run sampled and passed every check there."""
        spoiled = [
            np.full(len(self.temperatures), self.is_search),
            *(d.levels for d in self.doubts),
        ]
        return ~np.any(spoiled, 0)

    # Tables

    def table(self) -> Tree:
        """The numbers by temperature, as the file stores them under "results"."""
        return {
            "temperatures": self.temperatures,
            "trusted": self.trusted,
            "occupancy": self.occupancy,
            "acceptance": self.acceptance,
            "observables": {
                k: {"mean": e.mean, "error": e.error} for k, e in self.estimates.items()
            },
        }

    def summary(self) -> dict[str, Any]:
        """All but the states, as JSON data. Only "machine" depends on ranks or the clock."""
        summary: dict[str, Any] = {"finished": self.finished, "sweeps": self.sweeps}
        summary |= {"best_energy": self.best_energy if self.started else None, **self.table()}
        summary |= {"round_trips": self.round_trips, "equilibrated": self.equilibrated}
        summary["warnings"] = [
            {
                "check": doubt.check,
                "message": doubt.message,
                "temperatures": self.temperatures[doubt.levels],
                "samples": doubt.samples,
            }
            for doubt in self.doubts
        ]
        return _plain(summary | {"job": self.job, "machine": self._machine()})

    def _machine(self) -> dict[str, Any]:
        machine = dict(self._tree.get("machine", {}))
        if machine:
            machine |= json.loads(machine.pop("layout"))
            machine["sweeps_per_second"] = self.sweeps / max(machine["seconds"], 1e-9)
        return dict(sorted(machine.items()))


@dataclass(frozen=True)
class Study:
    """The named runs of one job: sizes, or methods to compare."""

    runs: dict[str, Result]

    def __getitem__(self, name: str) -> Result:
        return self.runs[name]

    @property
    def finished(self) -> bool:
        return all(result.finished for result in self.runs.values())

    def sizes(self) -> list[dict[str, Result]]:
        """Runs that measured overlaps on models that differ in size alone, smallest first."""
        families: dict[str, dict[str, Result]] = {}
        for name, result in sorted(self.runs.items(), key=lambda run: _side(run[1])):
            if "q2" in result.estimates and not result.is_search:
                model = result.job["model"]
                aspect = [side / _side(result) for side in model["shape"]]
                family = json.dumps(model | {"shape": aspect, "samples": 0, "seed": 0})
                families.setdefault(family, {})[name] = result
        return [runs for runs in families.values() if len({*map(_side, runs.values())}) > 1]

    def crossings(self) -> list[dict[str, Any]]:
        """For successive sizes, where xi/L and U4 cross; the temperature is None if they do not."""
        found = []
        for runs, (name, sign) in itertools.product(self.sizes(), scaling.CROSSING.items()):
            for names in itertools.pairwise(runs):
                pair = [runs[run] for run in names]
                if _side(pair[0]) == _side(pair[1]):
                    continue
                small, large = (scaling.Curve(r.temperatures, r.estimates[name]) for r in pair)
                where, error = scaling.crossing(small, large, sign) or (None, None)
                found.append(
                    {"observable": name, "runs": list(names), "sizes": list(map(_side, pair))}
                    | {"temperature": where, "error": error}
                    | {"equilibrated": all(result.equilibrated for result in pair)}
                )
        return found

    def summary(self) -> dict[str, Any]:
        """Each run's summary under "runs", with every "machine" moved to the top."""
        runs = {name: result.summary() for name, result in self.runs.items()}
        models = {json.dumps(run["job"]["model"]) for run in runs.values()}
        bests = [run["best_energy"] for run in runs.values() if run["best_energy"] is not None]
        return {
            "finished": self.finished,
            "sweeps": sum(run["sweeps"] for run in runs.values()),
            "best_energy": np.min(bests, 0).tolist() if bests and len(models) == 1 else None,
            "temperatures": [],
            "observables": {},
            "machine": {name: run.pop("machine") for name, run in runs.items()},
            "runs": runs,
            "crossings": self.crossings(),
        }


def _side(result: Result) -> int:
    return max(result.job["model"]["shape"])
