"""Results of independent chains."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.analysis import chains, equilibration
from pytemper.analysis.equilibration import Doubt
from pytemper.analysis.errors import Floats
from pytemper.analysis.measurements import Estimate
from pytemper.results.base import Result
from pytemper.storage.tree import Tree


class ChainsResult(Result):
    """Each chain tunes its own ladder. `temperatures` are the first chain's, and a mean pools the
    chains that have that very temperature, as all have the coldest.
    """

    def _named(self, model: str) -> str:
        count = self.job["chains"]
        return f"{model}, {count} chain{'s' * (count > 1)}"

    @cached_property
    def _chains(self) -> list[Result]:
        trees = self._tree.get("chains", {})
        chains = (trees[str(i)] if i else self._lead for i in range(len(trees)))
        return [Result(chain | {"job": self._tree["job"]}) for chain in chains]

    @property
    def _spaces(self) -> list[Tree]:
        if self.scouting:
            return list(self._tree["journals"].values())
        return [chain._part("space") for chain in self._chains]

    @property
    def evaluations(self) -> int:
        return sum(space["evaluations"] for space in self._spaces)

    @property
    def _labels(self) -> dict[str, str]:
        """The public name of each of a chain's observables."""
        return {name: name for name in ("energy", "specific_heat", "free_energy")}

    def _by_chain(self, key: str) -> Floats:
        """[(mean, error), chain, level], NaN where a chain has none."""
        found = np.full((2, len(self._chains), len(self.temperatures)), np.nan)
        for i, chain in enumerate(self._chains):
            _, ours, theirs = np.intersect1d(self.temperatures, chain.temperatures, False, True)
            if key != "free_energy" or chain.temperatures[-1] == self.temperatures[-1]:
                found[:, i, ours] = chain.mean(key)[theirs], chain.error(key)[theirs]
        return found

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        if "records" not in self._lead:
            return {}
        keys = filter(self._chains[0].estimates.__contains__, self._labels)
        return {self._labels[key]: chains.pooled(*self._by_chain(key)) for key in keys}

    @property
    def sample_round_trips(self) -> NDArray[np.int64]:
        return np.array([sum(chain.round_trips for chain in self._chains)])

    def _blame(self, check: str, message: str, failed: Any, names: Any) -> Iterator[Doubt]:
        if culprits := [str(name) for name, bad in zip(names, failed, strict=True) if bad]:
            more = ", ..." if len(culprits) > 8 else ""
            yield Doubt(check, f"{message} {', '.join(culprits[:8])}{more}", self.temperatures > 0)

    def _slow_chains(self) -> Iterator[Doubt]:
        if len(self.acceptance):
            fewest = equilibration.FEWEST_ROUND_TRIPS
            slow = [chain.round_trips < fewest for chain in self._chains]
            message = f"fewer than {fewest} round trips were made in chain"
            yield from self._blame("round_trips", message, slow, range(len(slow)))


class CostResult(ChainsResult):
    """Of a model that measures only its energy, which is the whole cost of a state."""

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
        energy, (means, errors) = self.estimates["energy"], self._by_chain("energy")
        yield Doubt("measurements", "too few measurements to judge", ~np.isfinite(energy.error))
        brief = self._chains[0].estimates["energy"].independent
        message = "the run is too few autocorrelation times long for its error bars"
        yield Doubt("autocorrelation", message, brief < equilibration.FEWEST_INDEPENDENT_BINS)
        # A chain that met no rare state has too small an error, so the largest stands for all.
        allowed = equilibration.SIGMAS * np.fmax.reduce(errors) + 1e-12 * np.abs(energy.mean)
        apart = (np.abs(means - energy.mean) > allowed).any(0)
        yield Doubt("chains", "the chains disagree in energy", apart)
        if not len(self.acceptance):
            message = "plain sweeps this cold may be trapped; use parallel tempering"
            yield Doubt("trapped", message, self.temperatures < self._part("space")["cold"])
        yield from self._slow_chains()

    def _more(self) -> dict[str, Any]:
        return {"evaluations": self.evaluations}
