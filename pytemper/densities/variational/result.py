"""The result of variational tempering. Its only temperature is 1."""

import json
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from pytemper.analysis import chains
from pytemper.analysis.equilibration import Doubt
from pytemper.analysis.measurements import Estimate
from pytemper.core.arrays import Array, Floats, Ints
from pytemper.densities.draws import users_draws
from pytemper.densities.report import DensityReport
from pytemper.densities.result import NO_PRIOR, DensityResult
from pytemper.densities.variational.search.findings import smallest_basin
from pytemper.results import Result, recorded
from pytemper.storage.tree import Tree


class VariationalResult(DensityResult):
    """Its numbers are those of the last round that was judged."""

    kind: ClassVar[str] = "variational-tempering"

    @cached_property
    def _verdicts(self) -> list[Tree]:
        """One for each run that it pools; none before the first round has ended."""
        return self._tree.get(
            "verdicts", [self._tree["verdict"]] if "verdict" in self._tree else []
        )

    def _pooled(self, runs: list[Any]) -> Result:
        verdicts = [verdict for run in runs for verdict in run._verdicts]
        return type(self)(super()._pooled(runs)._tree | {"verdicts": verdicts})

    def _mean_over_runs(self, name: str) -> tuple[float, float]:
        found = np.array([verdict[name] for verdict in self._verdicts])
        pooled = chains.pooled(*found.T[..., None])
        return float(pooled.mean[0]), float(pooled.error[0])

    # States

    @property
    def final_states(self) -> Floats:
        """[walker, parameter] at the target's level, chain after chain."""
        return np.vstack([each[:, 0] for each in self._walkers()])

    @property
    def minima(self) -> Floats:
        """The energies at the peaks that climbs found, lowest first."""
        self._part("space")
        return np.sort(-np.asarray(self._tree["search"]["heights"]))

    @property
    def minima_sweeps(self) -> Ints:
        return np.zeros(0, np.int64)

    @property
    def trace(self) -> dict[str, Array]:
        """The first walker's "sweep", "energy" and "temperature" in the last round."""
        space = self._part("space")
        stride = space["walkers"] * math.ceil(
            max(len(space["energies"]), 1) / space["walkers"] / self.job["trace_points"]
        )
        energy = np.asarray(space["energies"])[::stride]
        sweeps = np.asarray(space["draws"])[::stride, 0].astype(np.int64)
        return {"sweep": sweeps, "energy": energy, "temperature": np.ones(len(energy))}

    # Modes

    @property
    def chain_modes(self) -> list[Floats]:
        """The chains share what they find."""
        return [self.modes] * len(self._chains)

    @cached_property
    def _modes(self) -> tuple[Floats, Floats]:
        if not self._verdicts:
            return np.zeros((0, len(self.names))), np.zeros(0)
        verdict = max(self._verdicts, key=lambda each: len(each["modes"]))
        return np.array(verdict["modes"]), np.array(verdict["mode_weights"][0])

    @property
    def smallest_basin(self) -> float | None:
        surveyed = [verdict["surveyed"] for verdict in self._verdicts]
        return smallest_basin(sum(surveyed)) if surveyed else None

    @property
    def jump_acceptance(self) -> Floats:
        """The share of swaps accepted into each level, from the reference to the target."""
        return np.array(self._verdicts[0]["jump_acceptance"] if self._verdicts else [])

    # Draws and averages

    @property
    def temperatures(self) -> Floats:
        return np.ones(1)

    @property
    def occupancy(self) -> Floats:
        return np.ones(1)

    @property
    def sample_round_trips(self) -> Ints:
        return np.zeros(1, np.int64)

    def _burn_in(self, chain: Result) -> float:
        return -math.inf

    @property
    def _walkers_per_chain(self) -> int | None:
        counts = {space["walkers"] for space in self._spaces}
        return counts.pop() if len(counts) == 1 and len(self._verdicts) == 1 else None

    def _estimates(self) -> dict[str, Estimate]:
        """Errors are from the scatter of the walkers, which are independent."""
        if not self._verdicts:
            return {}
        sums, counts, spreads = [], [], []
        origin = np.median(np.asarray(self._part("space")["energies"]))
        for space in self._spaces:
            energy = np.asarray(space["energies"]) - origin
            values = np.column_stack([energy, energy * energy, users_draws(space)[:, 3:]])
            sums.append(values.reshape(-1, space["walkers"], values.shape[1]).sum(0))
            spreads.append(values.std(0))
            counts += [len(values) // space["walkers"]] * space["walkers"]
        by_walker, count = np.vstack(sums), np.array(counts)[:, None]
        mean = by_walker.sum(0) / count.sum()
        # The first row is of all walkers, and each other leaves one out, for the jackknife.
        means = np.vstack([mean, (by_walker.sum(0) - by_walker) / (count.sum() - count)])
        means[:, 1] -= means[:, 0] ** 2
        means[:, 0] += origin
        errors = means[1:].std(0) * math.sqrt(len(count) - 1)
        # Any mass that is unseen is taken to lie two standard deviations out.
        unseen = max(verdict["unseen_share"] for verdict in self._verdicts)
        errors = np.hypot(errors, 2 * unseen * np.mean(spreads, 0))
        return {
            name: Estimate(means[0, [i]], errors[[i]], means[1:, [i]], np.full(1, len(count)))
            for i, name in enumerate(["energy", "specific_heat", *self._column_names])
        }

    # The evidence and trust

    @property
    def why_no_log_z(self) -> str | None:
        if not self._verdicts:
            return "it needs a sampling run that has finished tuning"
        if self._log_prior_integral is None:
            return NO_PRIOR
        return None if np.isfinite(self._log_z.error[0]) else "too few jumps were accepted"

    def _own_log_z(self) -> Floats:
        return np.array([verdict["log_z"] for verdict in self._verdicts])

    @property
    def _log_prior_integral(self) -> tuple[float, float] | None:
        found = self._mean_over_runs("log_prior_integral") if self._verdicts else (math.nan, 0)
        return None if math.isnan(found[0]) else found

    def _doubts(self) -> Iterator[Doubt]:
        """Those of each run and, if there are several, any disagreement between them."""
        seen = set()
        for verdict in self._verdicts:
            for doubt in recorded.doubts_in(verdict, []) if json.loads(verdict["doubts"]) else ():
                if doubt.check not in seen:
                    seen.add(doubt.check)
                    yield doubt
        if len(self._verdicts) > 1:
            yield from (doubt for doubt in self._draw_doubts() if doubt.check not in seen)


class VariationalReport(DensityReport):
    kind: ClassVar[str] = VariationalResult.kind
