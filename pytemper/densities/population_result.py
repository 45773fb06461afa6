"""The result of population annealing on a density, and its report."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from pytemper.analysis import chains, equilibration, populations
from pytemper.analysis.equilibration import Doubt
from pytemper.analysis.measurements import Estimate
from pytemper.analysis.populations import WeightedRuns
from pytemper.core.arrays import Floats, Ints
from pytemper.densities.report import DensityReport
from pytemper.densities.result import DensityResult
from pytemper.methods.resampling import offspring
from pytemper.reports import population
from pytemper.results.population import PopulationResult

PEAK_MARGIN = 5.0  # in log density
MOST_MISSED = 0.05  # of Z may seem to lie higher than every walker


class DensityPopulationResult(PopulationResult, DensityResult):
    """A chain is an independent run. Draws exist once a round has reached `t_min`."""

    kind: ClassVar[str] = "density population"

    # States

    @cached_property
    def evaluations(self) -> int:
        return self._space["evaluations"] if self.started else 0

    @property
    def _best(self) -> Floats:
        return np.asarray(self._space["best_parameters"])

    def _final(self, name: str) -> Floats:
        """[walker, ...]: one run's population after another's."""
        return np.concatenate(list(self._of_runs(self._part("walkers")[name])))

    @cached_property
    def _columns(self) -> Floats:
        return self._final("columns")

    @cached_property
    def _log_densities(self) -> Floats:
        points = self._final("points")
        return points[:, -2] - points[:, -1]

    @property
    def final_states(self) -> Floats:
        """[walker, parameter]: one run's population after another's."""
        return self._columns[:, : len(self.names)]

    @property
    def chain_modes(self) -> list[Floats]:
        return []

    @cached_property
    def _modes(self) -> tuple[Floats, Floats]:
        """It does not tell modes apart."""
        return np.zeros((0, len(self.names))), np.zeros(0)

    # Draws

    @property
    def _weights(self) -> Floats:
        """Of each final walker; they add up to 1."""
        runs = self._runs.weights[:, 0]
        return (runs / runs.sum() / self.population).repeat(self.population)

    @cached_property
    def _picks(self) -> Ints:
        """[chain, draw]: the final walkers, resampled by the weights of their runs."""
        runs = self.job["chains"]
        if not self._annealed:
            return np.zeros((runs, 0), np.int64)
        count = runs * min(self.population, self.job["draw_limit"])
        counts = offspring(self._weights, np.array(0.5), count)
        return np.repeat(np.arange(len(counts)), counts).reshape(runs, -1)

    @property
    def _draws_per_chain(self) -> int:
        return self._picks.shape[1]

    @property
    def draws(self) -> Floats:
        """[chain, draw, parameter] at `t_min`, equally weighted. Their order means nothing."""
        states = self.final_states if self._annealed else np.zeros((0, len(self.names)))
        return states[self._picks]

    @property
    def _derived(self) -> Floats:
        none = np.zeros((0, len(self._column_names)))
        return (self._columns if self._annealed else none)[self._picks, len(self.names) :]

    @property
    def nan_count(self) -> int:
        return self._space["nan_count"] if self.started else 0

    @property
    def log_probs(self) -> Floats:
        return (self._log_densities if self._annealed else np.zeros(0))[self._picks]

    @cached_property
    def _families(self) -> Ints:
        ancestors = self._of_runs(self._lead["families"]).astype(np.int64)
        return (ancestors + self.population * np.arange(len(ancestors))[:, None]).ravel()

    def _effective_size(self, values: Floats) -> float:
        """From the sums over families, which are nearly independent (Chan and Lai, 2013)."""
        weights, most = self._weights, self._picks.size
        deviations = values - (weights * values).sum()
        noise = np.square(np.bincount(self._families, weights * deviations)).sum()
        return (
            min((weights * deviations * deviations).sum() / noise, most) if np.ptp(values) else most
        )

    @cached_property
    @np.errstate(all="ignore")
    def _diagnostics(self) -> Floats:
        """R-hat is over the runs. It and the bulk's effective size are of ranks."""
        found = np.full((3, len(self.names)), np.nan)
        for i, values in enumerate(self.final_states.T if self._annealed else ()):
            ordered = np.sort(values)
            ranks = ordered.searchsorted(values).astype(float).reshape(self.job["chains"], -1)
            tails = (values <= ordered[len(values) * k // 20] for k in (1, 19))
            found[0, i] = np.sqrt(ranks.var() / ranks.var(1).mean()) if ranks.any() else 1
            found[1, i] = self._effective_size(ranks.ravel())
            found[2, i] = min(self._effective_size(tail.astype(float)) for tail in tails)
        return found

    # Averages

    def _model_estimates(self) -> dict[str, Estimate]:
        means = zip(self._column_names, self._observed().values(), strict=True)
        return {name: populations.estimate(self._runs.means(each)) for name, each in means}

    @property
    def why_no_log_z(self) -> str | None:
        if not self._annealed:
            return "the population has not yet reached t_min"
        return None if 1 in self.temperatures else "no level is at T = 1"

    @np.errstate(all="ignore")
    def _at_one(self, log_integral: Floats | float) -> tuple[float, float]:
        """The log of Z at T = 1 over an integral, and its error."""
        level = self.temperatures.tolist().index(1)
        found = populations.estimate(self._runs.log_mean()[:, level : level + 1] - log_integral)
        return float(found.mean[0]), float(found.error[0])

    @property
    def log_z(self) -> float | None:
        return None if self.why_no_log_z else self._at_one(0)[0]

    @property
    def log_z_error(self) -> float | None:
        return None if self.why_no_log_z else self._at_one(0)[1]

    @cached_property
    def _log_evidence(self) -> tuple[float | None, float | None]:
        """The integral of a `log_prior` is measured by the lead-in."""
        if self.why_no_log_z:
            return None, None
        known = self._space.get("log_prior_integral")
        measured = WeightedRuns(self._of_runs(self._lead["log_z_hot"])[:, None])
        return self._at_one(measured.log_mean() if known is None else known)

    @property
    def log_evidence(self) -> float | None:
        return self._log_evidence[0]

    @property
    def log_evidence_error(self) -> float | None:
        return self._log_evidence[1]

    @property
    def smallest_basin(self) -> float | None:
        """A mode may be lost if at some temperature it has less of the weight than this."""
        return float(3 * self.family_size[0] * self._rarest) if self._annealed else None

    def _doubts(self) -> Iterator[Doubt]:
        yield from super()._doubts()
        if not self._annealed:
            return
        levels, ess = len(self.temperatures), self.job["ess"] or chains.USUAL_ESS
        most = self.job["draw_limit"] * self.job["chains"]
        yield from chains.doubts(self._diagnostics, min(ess, most), levels, self.names)
        error = self.error("absolute_free_energy")[0]
        yield chains.log_z_doubt(error, chains.log_z_tolerance(ess), levels)
        median, top = np.quantile(self._log_densities, [0.5, 0.99])
        margin = 2 * (top - median) + PEAK_MARGIN * max(self.temperatures[0], 1)
        above = -self.best_energy > top + margin
        missed = self._part("walkers")["log_missed"] + self.mean("absolute_free_energy")[0]
        above |= missed > np.log(MOST_MISSED)
        message = "there is a peak far above the draws, which they may have missed"
        yield equilibration.everywhere("peak", message, levels, above)


class DensityPopulationReport(DensityReport):
    kind: ClassVar[str] = DensityPopulationResult.kind
    result: Any

    def findings(self) -> Iterator[str]:
        yield from population.findings(self.result)
        yield from super().findings()

    def _modes(self) -> Iterator[str]:
        if basin := self.result.smallest_basin:
            share = f"{100 * min(basin, 1):.2g}% of the weight at some temperature"
            yield f"A mode that holds under {share} may have been missed"
