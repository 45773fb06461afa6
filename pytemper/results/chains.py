"""Results of independent chains."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytemper.analysis import chains, equilibration
from pytemper.analysis.equilibration import Doubt
from pytemper.analysis.measurements import Estimate
from pytemper.core.arrays import Floats
from pytemper.core.description import FUNCTION, same_probe
from pytemper.results.base import Result
from pytemper.storage.tree import Tree

KEPT_CHAINS = 8


class _Chains(Sequence[Result]):
    """Each chain as a result of its own. Only the first few are kept, so that memory is bounded."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._kept = tree, dict[int, Result]()

    def __len__(self) -> int:
        return len(self._tree.get("chains", {}))

    def __getitem__(self, index: Any) -> Any:
        if index in self._kept:
            return self._kept[index]
        if not 0 <= index < len(self):
            raise IndexError(index)
        heading = {name: self._tree[name] for name in ("job", "about", "revision")}
        chain = Result(self._tree["chains"][str(index)] | heading)
        if index < KEPT_CHAINS:
            self._kept[index] = chain
        return chain


class _Digest(NamedTuple):
    """The little that is pooled of a chain."""

    temperatures: Floats
    values: dict[str, Floats]  # [(mean, error), level]
    round_trips: int

    @classmethod
    def of(cls, chain: Result) -> "_Digest":
        values = {name: np.array([e.mean, e.error]) for name, e in chain.estimates.items()}
        return cls(chain.temperatures, values, chain.round_trips)


class ChainsResult(Result):
    """Each chain tunes its own ladder. `temperatures` are the first chain's, and a mean pools the
    chains that have that very temperature, as all have the coldest.
    """

    def _named(self, model: str) -> str:
        count = self.job["chains"]
        return f"{model}, {count} chain{'s' * (count > 1)}"

    @cached_property
    def _chains(self) -> _Chains:
        return _Chains(self._tree)

    @cached_property
    def _digests(self) -> list["_Digest"]:
        return [_Digest.of(chain) for chain in self._chains]

    def _pooled(self, runs: list[Any]) -> Result:
        chains = [chain._tree for run in runs for chain in run._chains]
        job = json.dumps(runs[0].job | {"chains": len(chains)})
        numbered = {str(index): chain for index, chain in enumerate(chains)}
        return type(self)(runs[0]._unrecorded() | {"job": job, "chains": numbered})

    def _same_function(self, other: Any) -> bool:
        """By their values at the same fixed states or, failing those, by what they measured."""
        ours, theirs = (
            np.asarray(r._lead.get("space", {}).get("probe", [])) for r in (self, other)
        )
        if ours.size and theirs.size:
            if not same_probe(ours, theirs):
                return False
            if self._tells_apart(ours):
                return True
        return FUNCTION not in self.job["model"].values() or self._measured_alike(other)

    def _tells_apart(self, probe: Floats) -> bool:
        """Values on a plateau, or outside the support, would be those of many functions."""
        return len(np.unique(probe[np.isfinite(probe)])) > 2

    def _measured_alike(self, other: "ChainsResult") -> bool:
        """Whether nothing that the two runs measured at their coldest level tells them apart."""
        pairs = zip(self._marks(), other._marks(), strict=False)
        limit = 1.5 * equilibration.SIGMAS
        return not any(
            abs(a - b) > limit * np.hypot(x, y) + 1e-9 * abs(a) for (a, x), (b, y) in pairs
        )

    def _marks(self) -> Iterator[tuple[float, float]]:
        """Numbers with errors that any run of the same function should agree on."""
        if self.started and not (self.tuning or self.is_search):
            for name, estimate in self.estimates.items():
                if name != "free_energy":
                    yield estimate.mean[0], estimate.error[0]

    @property
    def _spaces(self) -> Iterator[Tree]:
        """What each chain's landscape stored."""
        if self.scouting:
            return iter(self._tree["journals"].values())
        return (chain._part("space") for chain in self._chains)

    @cached_property
    def evaluations(self) -> int:
        return sum(space["evaluations"] for space in self._spaces)

    @property
    def _labels(self) -> dict[str, str]:
        """The public name of each of a chain's observables."""
        return {name: name for name in ("energy", "specific_heat", "free_energy")}

    def _by_chain(self, key: str) -> Floats:
        """[(mean, error), chain, level], NaN where a chain has none."""
        found = np.full((2, len(self._chains), len(self.temperatures)), np.nan)
        for i, chain in enumerate(self._digests):
            _, ours, theirs = np.intersect1d(self.temperatures, chain.temperatures, False, True)
            if key != "free_energy" or chain.temperatures[-1] == self.temperatures[-1]:
                found[:, i, ours] = chain.values[key][:, theirs]
        return found

    def _estimates(self) -> dict[str, Estimate]:
        if "records" not in self._lead:
            return {}
        keys = filter(self._chains[0].estimates.__contains__, self._labels)
        return {self._labels[key]: chains.pooled(*self._by_chain(key)) for key in keys}

    @property
    def sample_round_trips(self) -> NDArray[np.int64]:
        return np.array([sum(chain.round_trips for chain in self._digests)])

    def _round_trips(self) -> Doubt:
        trips = np.array([chain.round_trips for chain in self._digests])
        return equilibration.round_trips(trips, len(self.temperatures), "chain")


class CostResult(ChainsResult):
    """Of a model whose energy is the whole cost of a state, and is not given per site."""

    @property
    def _labels(self) -> dict[str, str]:
        return {name: name for name in self._digests[0].values}

    @property
    def _best_space(self) -> Tree:
        self._part("space")
        return min(self._spaces, key=lambda space: space["best_energy"])

    @property
    def best_energy(self) -> float:
        return float(self._best_space["best_energy"])

    @property
    def final_states(self) -> NDArray[Any]:
        """[walker, ...]: chain after chain, each from its coldest rung up."""
        self._part("walkers")
        states = (np.asarray(chain._part("walkers")["states"]) for chain in self._chains)
        return np.concatenate([rung for each in states for rung in each.swapaxes(0, 1)])

    @property
    def minima(self) -> Floats:
        """The energies of all chains' quenches, in the order of `minima_sweeps`."""
        return self._minima[1]

    @property
    def minima_sweeps(self) -> NDArray[np.int64]:
        return self._minima[0].astype(np.int64)

    @property
    def _minima(self) -> Floats:
        self._part("minima")
        found = np.hstack([[chain.minima_sweeps, chain.minima] for chain in self._chains])
        return found[:, found[0].argsort(kind="stable")]

    def _doubts(self) -> Iterator[Doubt]:
        yield equilibration.visited(self.estimates["energy"])
        watched = [name for name in self.estimates if name not in ("specific_heat", "free_energy")]
        yield equilibration.long_enough(self._chains[0].estimates[name] for name in watched)
        for name in watched:
            yield equilibration.chains_agree(name, self.estimates[name], *self._by_chain(name))
        if len(self.acceptance):
            yield self._round_trips()
        else:
            # Without counted round trips, only a level hot enough to forget its past is evidence.
            message = "plain sweeps this cold may be trapped; use parallel tempering"
            yield Doubt("trapped", message, self.temperatures < self._part("space")["cold"])

    def _more(self) -> dict[str, Any]:
        return {"evaluations": self.evaluations}
