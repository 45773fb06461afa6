"""What every result has, whatever its model."""

import json
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pytemper import checks
from pytemper.analysis import equilibration
from pytemper.analysis.equilibration import Doubt
from pytemper.analysis.measurements import Estimate, Measurements, StoredBins
from pytemper.analysis.thermodynamics import System
from pytemper.core.arrays import Floats
from pytemper.core.description import REVISION
from pytemper.core.options import Registry
from pytemper.results import recorded
from pytemper.storage.migration import migrated
from pytemper.storage.tree import Tree

RESULTS: Registry["Result"] = Registry()
MOST_BINS_READ = 2**21  # numbers; an ensemble with more is analysed bin by bin


def result_of(tree: Tree) -> "Result":
    """The result of a stored run."""
    tree = migrated(tree)
    kind = json.loads(tree["about"])["result"]
    if kind not in RESULTS:
        raise ValueError(f"this run needs the result class {kind!r}: import its module first")
    return RESULTS[kind](tree)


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

    kind: ClassVar[str]
    # Only a density has these.
    draws: Any = None
    log_z: Any = None
    log_z_error: Any = None
    log_evidence: Any = None
    log_evidence_error: Any = None

    def __init_subclass__(cls) -> None:
        RESULTS.enrol(cls)

    def __init__(self, tree: Tree) -> None:
        self._tree, self._about = tree, json.loads(tree["about"])
        self.revision: int = tree["revision"]  # of the algorithms that last worked on it
        # What it reported then, if they were not today's.
        self._recorded: Tree = tree.get("results", {}) if self.revision != REVISION else {}
        self.job: dict[str, Any] = json.loads(tree["job"])
        self.started = "sweep" in tree
        # Stopped in its first search for modes, it has a best state and nothing else.
        self.scouting = not self.started and bool(tree.get("journals"))
        self.finished: bool = bool(tree.get("finished", False))
        self.sweeps: int = tree.get("sweep", 0)
        self.seed: int = self.job["seed"]
        self.samples: int = self.job["model"].get("samples", 1)
        self.members: dict[str, Result] = {}  # the runs that it pools, by file
        self.left_out: list[str] = []  # those of them that have measured too little
        self.is_search: bool = self._about["searches"]
        # The sweep at which tuning last froze, or will.
        self.tuned_at: int = tree.get("round", {}).get("tuned_at", self.job["tune_sweeps"])
        self.tuning: bool = self.sweeps < self.tuned_at and not self.is_search
        # Of independent chains, the first stands for all where they cannot be pooled.
        self._lead: Tree = tree["chains"]["0"] if "chains" in tree else tree

    def __repr__(self) -> str:
        state = "finished" if self.finished else "unfinished"
        return f"<Result of {self.job['method']['kind']}, {self.sweeps:,} sweeps, {state}>"

    def _part(self, name: str) -> Tree:
        if not self.started:
            raise ValueError("this run has no checkpoint yet")
        return self._lead[name]

    def _unrecorded(self) -> Tree:
        """Its tree, for a result that will hold more than this run."""
        return {name: part for name, part in self._tree.items() if name != "results"}

    def _model_options(self) -> dict[str, Any]:
        inputs = self._tree.get("inputs", {})
        return {
            name: np.asarray(inputs[value["array"]]) if isinstance(value, dict) else value
            for name, value in self.job["model"].items()
            if name != "kind"
        }

    # What each kind of model says for itself

    @property
    def model_name(self) -> str:
        raise NotImplementedError

    @property
    def system(self) -> System:
        return System()

    @property
    def best_energy(self) -> Any:
        """The lowest total energy seen; an array of one per sample in an ensemble."""
        raise NotImplementedError

    @property
    def best_state(self) -> NDArray[Any]:
        raise NotImplementedError

    @property
    def objective(self) -> float | None:
        """Of `best_state`, in the convention of the instance file that a graph came from."""
        return None

    @property
    def final_states(self) -> NDArray[Any]:
        raise NotImplementedError

    @cached_property
    def evaluations(self) -> int:
        """Of the user's function."""
        return 0

    def _doubts(self) -> Iterator[Doubt]:
        """The outcome of each of its checks of equilibrium."""
        raise NotImplementedError

    def _pooled(self, runs: list[Any]) -> "Result":
        """One result for runs like this one, which differ only in their seeds."""
        raise NotImplementedError

    @property
    def _model_seed(self) -> int:
        """The seed of the model's disorder, if it has any."""
        return 0

    def _same_function(self, other: Any) -> bool:
        """Whether a run of the same job also called the same code of the user's."""
        return True

    def _crossing_signs(self) -> dict[str, int]:
        """The observables whose curves for two sizes cross: +1 if the larger is above when cold."""
        return {}

    def _sizeless_model(self) -> dict[str, Any]:
        """What the models of a study of several sizes have in common."""
        return self.job["model"]

    # Minima and the trace

    def _by_sample(self, values: NDArray[Any], axis: int = 0) -> Any:
        """Only an ensemble has an axis for samples, which comes first."""
        values = np.moveaxis(values, axis, 0)
        return values if len(values) > 1 else values[0]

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
        return np.argsort(self._lead.get("records", {}).get("temperatures", []), kind="stable")

    @property
    def temperatures(self) -> Floats:
        """Ascending; empty for a search that holds no temperature for long."""
        return np.asarray(self._lead.get("records", {}).get("temperatures", []))[self._order]

    @cached_property
    def measurements(self) -> Measurements:
        """All bins since tuning ended, burn-in included."""
        records, used = self._part("records"), 0 if self.tuning else None
        sums = records["sums"]
        if sums.shape[-1] > 1 and math.prod(sums.shape) > MOST_BINS_READ:
            sums = StoredBins(sums, range(sums.shape[0])[:used], self._order)
        else:
            sums = np.asarray(sums)[:used].take(self._order, 1)
        return Measurements(
            names=records["names"].split(),
            temperatures=self.temperatures,
            sums=sums,
            counts=np.asarray(records["counts"])[:used, self._order],
            origins=np.asarray(records["origins"])[self._order],
            system=self.system,
            samples_per_word=self._part("walkers").get("samples_per_word", 1),
        )

    def _counted(self, sample: int | None = None) -> Measurements:
        data = self.measurements if self.is_search else self.measurements.after_burn_in()
        if sample is None:
            return data
        return data.sample(checks.whole("sample", sample, 0, self.samples - 1))

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return recorded.estimates_in(self._recorded_observables(), self._estimates())

    def _recorded_observables(self) -> Tree:
        return self._recorded.get("observables", {})

    def _estimates(self) -> dict[str, Estimate]:
        estimates = self._counted().estimates() if "records" in self._lead else {}
        if self.is_search or not self._about["bridges"]:
            estimates.pop("free_energy", None)
        return estimates

    def _estimate(self, name: str, sample: int | None) -> Estimate:
        if not self.estimates:
            raise ValueError("this run has measured nothing; a search gives best_energy and minima")
        if name not in self.estimates:
            hint = checks.hint(name, self.estimates)
            raise ValueError(f"this run has no observable {name!r}: {hint}")
        if sample is None or (self.samples, sample) == (1, 0):
            return self.estimates[name]
        return self._counted(sample).estimates()[name]

    def mean(self, name: str, sample: int | None = None) -> Floats:
        """An observable at each temperature; in an ensemble, its disorder average."""
        return self._estimate(name, sample).mean.copy()

    def error(self, name: str, sample: int | None = None) -> Floats:
        """The standard error of `mean`; infinite where there is too little to tell it from."""
        return self._estimate(name, sample).error.copy()

    def by_sample(self) -> dict[str, Floats]:
        """Every sample's thermal averages at once, as [temperature, sample] arrays."""
        if self.samples == 1:
            return {name: estimate.mean[:, None] for name, estimate in self.estimates.items()}
        values = self._counted().by_sample()
        return {name: values[name] for name in self.estimates if name in values}

    def reweight(
        self, name: str, temperatures: Any, sample: int | None = None
    ) -> tuple[Floats, Floats]:
        """The mean and error of "energy" or "specific_heat" at temperatures between levels."""
        name = checks.choice("observable to reweight", name, ("energy", "specific_heat"))
        at = checks.array("temperatures", temperatures)
        if "traffic" not in self._lead or not self._about["bridges"]:
            raise ValueError("reweighting needs a run on a ladder of temperatures")
        low, high = self.temperatures[[0, -1]]
        if not ((low <= at) & (at <= high)).all():
            raise ValueError(f"temperatures must lie within the ladder, {low:g} to {high:g}")
        estimate = self._counted(sample).reweighted(at.ravel())[name]
        return estimate.mean.reshape(at.shape), estimate.error.reshape(at.shape)

    # The ladder

    def _traffic(self, name: str) -> NDArray[np.int64] | None:
        return np.asarray(self._lead["traffic"][name]) if "traffic" in self._lead else None

    @property
    def occupancy(self) -> Floats:
        """The share of measurements at each temperature."""
        if "records" not in self._lead:
            return np.zeros(0)
        visits = np.asarray(self._lead["records"]["counts"]).sum(0)[self._order]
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
    def doubts(self) -> list[Doubt]:
        """The reasons not to trust the averages. A search has none: it claims no equilibrium."""
        if self.is_search or not self.started:
            return []
        if self.tuning:
            levels = len(self.temperatures)
            return [equilibration.everywhere("measurements", "the run is still tuning", levels)]
        today = [doubt for doubt in self._doubts() if doubt.levels.any()]
        return recorded.doubts_in(self._recorded, today) if self._recorded else today

    @property
    def equilibrated(self) -> bool:
        """Whether the run sampled and passed every check of equilibrium."""
        return self.started and not self.is_search and not self.doubts

    @property
    def trusted(self) -> NDArray[np.bool_]:
        """At each temperature, whether the run sampled and passed every check there."""
        searched = np.full(len(self.temperatures), self.is_search)
        return ~np.any([searched, *(doubt.levels for doubt in self.doubts)], 0)

    # Tables

    def table(self) -> Tree:
        """The numbers that both the summary and the file's "results" have."""
        pairs = {name: {"mean": e.mean, "error": e.error} for name, e in self.estimates.items()}
        return {
            "temperatures": self.temperatures,
            "trusted": self.trusted,
            "occupancy": self.occupancy,
            "acceptance": self.acceptance,
            "observables": pairs,
        }

    def _stored_table(self) -> Tree:
        """What the file stores under "results"."""
        return self.table() | {"doubts": recorded.text_of(self.doubts)}

    def summary(self) -> dict[str, Any]:
        """All but the states, as JSON data. Only "machine" depends on ranks or the clock."""
        summary: dict[str, Any] = {"finished": self.finished, "sweeps": self.sweeps}
        best = self.best_energy if self.started or self.scouting else None
        summary |= {"best_energy": best, **self.table()}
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
        if self.members:
            summary["left_out"] = self.left_out
            summary["pooled"] = {
                file: {"seed": run.seed, "sweeps": run.sweeps, "finished": run.finished}
                for file, run in self.members.items()
            }
        about = {"job": self.job, "revision": self.revision, "machine": self.machine}
        return _plain(summary | self._more() | about)

    def _more(self) -> dict[str, Any]:
        return {}

    @property
    def machine(self) -> dict[str, Any]:
        machine = dict(self._tree.get("machine", {}))
        if machine:
            del machine["spent_budget"]
            machine |= json.loads(machine.pop("layout"))
            machine["sweeps_per_second"] = self.sweeps / max(machine["seconds"], 1e-9)
        return dict(sorted(machine.items()))
