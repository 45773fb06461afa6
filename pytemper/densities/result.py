"""The result of a density: its chains, pooled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pytemper.analysis import chains, equilibration, thermodynamics
from pytemper.analysis.equilibration import Doubt
from pytemper.analysis.measurements import Estimate
from pytemper.analysis.thermodynamics import Moments, System, Values
from pytemper.core.arrays import Floats
from pytemper.densities.columns import LABEL
from pytemper.densities.draws import DIAGNOSTICS, DrawsResult
from pytemper.densities.mixture import pooled_modes
from pytemper.densities.options import Density
from pytemper.kernels import numerics
from pytemper.results import Result
from pytemper.storage.tree import Tree

NO_PRIOR = "there is no proper reference: give finite bounds, or a prior"


class DensityResult(DrawsResult):
    """The energy is -log_prob; `best_energy` and `minima` include minus any log prior."""

    kind: ClassVar[str] = "density"

    @property
    def nan_count(self) -> int:
        """With `reject_nan`, the number of points that were rejected for a NaN."""
        return sum(space.get("nan_count", 0) for space in self._spaces)

    @property
    def model_name(self) -> str:
        kind = self.job["model"]["log_prob"].replace("function", "density")
        return self._named(f"{kind} of {len(self.names)} parameters")

    # States

    @property
    def _best(self) -> Floats:
        if not self.scouting:
            self._part("space")
        bests = (
            np.append(s["best"][0] / s["gain"], s.get("best_parameters", s["best"][1:]))
            for s in self._spaces
        )
        return min(bests, key=lambda best: best[0])

    @property
    def best_energy(self) -> float:
        return float(self._best[0])

    @property
    def best_state(self) -> Floats:
        return self._best[1:].copy()

    @property
    def final_states(self) -> Floats:
        """[walker, parameter]: chain after chain, each from its coldest rung up."""
        return np.vstack([rung for each in self._walkers() for rung in each.swapaxes(0, 1)])

    def _walkers(self) -> Iterator[Floats]:
        """For each chain, [replica, rung, parameter]."""
        self._part("walkers")
        for chain in self._chains:
            tree = chain._part("walkers")
            yield np.asarray(tree.get("columns", tree["points"]))[..., : len(self.names)]

    @property
    def minima(self) -> Floats:
        """The energies at the modes that each chain found, lowest first."""
        self._part("minima")
        found = [
            np.append(-space["modes"]["heights"], chain.minima) / space["gain"]
            for chain, space in zip(self._chains, self._spaces, strict=True)
        ]
        return np.sort(np.concatenate(found))

    @property
    def trace(self) -> dict[str, NDArray[Any]]:
        gain = self._part("space")["gain"]
        return {k: v if k == "sweep" else v / gain for k, v in super().trace.items()}

    # Modes

    @property
    def chain_modes(self) -> list[Floats]:
        """For each chain, the [mode, parameter] peaks that it knows, heaviest first."""
        stored = (chain._part("space")["modes"] for chain in self._chains)
        return [np.asarray(modes.get("parameters", modes["means"])) for modes in stored]

    @cached_property
    def _modes(self) -> tuple[Floats, Floats]:
        stored = [chain._part("space")["modes"] for chain in self._chains]
        if not stored:
            return np.zeros((0, len(self.names))), np.zeros(0)
        periods, points = self._coordinates.periods, np.vstack([each["means"] for each in stored])
        rows = self._even_rows(self._draws_per_chain, sampled=True)
        tops, weights = pooled_modes(stored, periods, rows[..., 1:].reshape(-1, len(periods)))
        places = [(points == top).all(1).argmax() for top in tops]
        # Many points stand for one value of an integer, so several peaks may be one mode.
        modes, same = np.unique(np.vstack(self.chain_modes)[places], axis=0, return_inverse=True)
        merged = np.asarray(np.bincount(same.ravel(), weights, len(modes)), float)
        order = np.argsort(-merged, kind="stable")
        return modes[order], merged[order]

    @property
    def modes(self) -> Floats:
        """[mode, parameter]: the highest known point of each mode, heaviest first."""
        return self._modes[0]

    @property
    def mode_weights(self) -> Floats:
        """The share of the mass in each of `modes`."""
        return self._modes[1]

    @property
    def smallest_basin(self) -> float | None:
        """A mode that less of the prior climbs to may have been missed. None if it is unknown."""
        return None

    # Built-in targets

    @property
    def built_in(self) -> Density | None:
        """The target, if it is one whose exact marginal is known."""
        model = self.job["model"]
        has_prior = model["log_prior"] or model.get("prior")
        if model["log_prob"] == "function" or has_prior or not self._coordinates.are_parameters:
            return None
        density = Density(model["log_prob"], model["bounds"], model["start"])
        return density if density.has_marginal else None

    @property
    def weight_error(self) -> float | None:
        """For a built-in target: the largest error in the share of a peak of the first marginal."""
        if (density := self.built_in) is None or not self.draws.size:
            return None
        x = np.linspace(density.limits[0, 0], density.limits[1, 0], 20001)
        exact = density.marginal(x)
        dips = np.flatnonzero((exact[1:-1] < exact[:-2]) & (exact[1:-1] < exact[2:])) + 1
        shares = np.add.reduceat(exact, [0, *dips]) / exact.sum()
        peaks = np.searchsorted(x[dips], self.draws[..., 0].ravel())
        return float(np.abs(np.bincount(peaks, minlength=len(shares)) / peaks.size - shares).max())

    # Averages

    @property
    def _labels(self) -> dict[str, str]:
        is_plain = self._coordinates.are_parameters and self._column_names == self.names
        label = "{}" if is_plain else LABEL
        return super()._labels | {label.format(i): n for i, n in enumerate(self._column_names)}

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """A fixed parameter's is its value, free of the rounding errors of a sum."""
        found = dict(super().estimates)
        for name, (low, high) in zip(self.names, self._coordinates.bounds.T, strict=True):
            if low == high and name in found:
                zero = 0 * found[name].mean  # NaN at a level that was not measured
                found[name] = replace(found[name], mean=zero + low, error=np.abs(zero))
        return found

    def _recorded_observables(self) -> Tree:
        found, stored = dict(super()._recorded_observables()), self._recorded.get("parameters", {})
        for index, name in enumerate(self._column_names if stored else ()):
            found[name] = {key: values[index] for key, values in stored.items()}
        return found

    def _marks(self) -> Iterator[tuple[float, float]]:
        yield from super()._marks()
        if self.log_z is not None and self.log_z_error is not None:
            yield self.log_z, self.log_z_error

    # Evidence

    @property
    def why_no_log_z(self) -> str | None:
        model = self.job["model"]
        if self.is_search or self.tuning or not self.started:
            return "it needs a sampling run that has finished tuning"
        if not model["log_prior"] and self._log_prior_integral is None:
            return NO_PRIOR
        if model["step"] or not model["jumps"]:
            return "it comes from the jumps, which are switched off"
        if not all(1 in chain.temperatures for chain in self._digests):
            return "no level is at T = 1"
        return None if np.isfinite(self._log_z.error[0]) else "too few jumps were accepted"

    @cached_property
    def _log_z(self) -> Estimate:
        if self._recorded:
            found = np.array(
                [[self._recorded.get(key, np.nan) for key in ("log_z", "log_z_error")]]
            )
        else:
            found = self._own_log_z()
        return chains.pooled(*found.T[..., None])

    def _own_log_z(self) -> Floats:
        """[independent estimate, (value, error)]."""
        return np.array([_log_z_of(chain) for chain in self._chains])

    @property
    def log_z(self) -> float | None:
        """The log of the density's integral; None if there is a `why_no_log_z`."""
        return None if self.why_no_log_z else float(self._log_z.mean[0])

    @property
    def log_z_error(self) -> float | None:
        return None if self.why_no_log_z else float(self._log_z.error[0])

    @property
    def _log_prior_integral(self) -> tuple[float, float] | None:
        """With its error; None if it is unknown."""
        known = self._lead.get("space", {}).get("log_prior_integral", self._coordinates.log_volume)
        return None if known is None or self.job["model"]["log_prior"] else (float(known), 0.0)

    @property
    def log_evidence(self) -> float | None:
        """The log of the likelihood's mean over the normalised prior, or over a plain box."""
        log_z, prior = self.log_z, self._log_prior_integral
        return None if log_z is None or prior is None else log_z - prior[0]

    @property
    def log_evidence_error(self) -> float | None:
        error, prior = self.log_z_error, self._log_prior_integral
        return None if error is None or prior is None else float(np.hypot(error, prior[1]))

    # Doubts and tables

    def _draw_doubts(self) -> Iterator[Doubt]:
        levels, ess = len(self.temperatures), self.job.get("ess") or chains.USUAL_ESS
        # Thinning, whether to `draw_limit` or for the diagnostics, is no fault of the run's.
        most = min(self.job["draw_limit"], self._most_judged)
        yield from chains.doubts(
            self._diagnostics, min(ess, most * len(self._chains) / 4), levels, self.names
        )
        if self.log_z_error is not None and "ess" in self.job:  # format 1 had no goal for log Z
            yield chains.log_z_doubt(self.log_z_error, chains.log_z_tolerance(ess), levels)

    def _doubts(self) -> Iterator[Doubt]:
        levels, model = len(self.temperatures), self.job["model"]
        doubts = list(self._draw_doubts())
        yield from doubts
        if len(self.acceptance):
            # A precise log Z shows that jumps reach the target, and they mix without the ladder.
            if self.log_z is None or any(doubt.levels.any() for doubt in doubts):
                yield self._round_trips()
        elif model["step"] or not model["jumps"]:
            message = "plain steps at one temperature cannot show that there is no other mode"
            yield equilibration.everywhere("trapped", message, levels)

    def table(self) -> Tree:
        """In the file a parameter goes by its number, since a name need not suit HDF5."""
        table = super().table()
        by_name = [table["observables"].pop(name, None) for name in self._column_names]
        if by_name[0]:
            table["parameters"] = {
                key: np.array([one[key] for one in by_name]) for key in by_name[0]
            }
        if self.log_z is not None:
            table |= {"log_z": self.log_z, "log_z_error": self.log_z_error}
        if self.log_evidence is not None:
            table |= {"log_evidence": self.log_evidence}
            table |= {"log_evidence_error": self.log_evidence_error}
        return table | dict(zip(DIAGNOSTICS, self._diagnostics, strict=True))

    def _more(self) -> dict[str, Any]:
        return {
            "observables": Result.table(self)["observables"],
            "names": self.names,
            "evaluations": self.evaluations,
            "nan_count": self.nan_count,
            "draws": len(self._chains) * self._draws_per_chain,
            "log_evidence": self.log_evidence,
            "log_evidence_error": self.log_evidence_error,
            "modes": self.modes,
            "mode_weights": self.mode_weights,
            "smallest_basin": self.smallest_basin,
            "log_z": self.log_z,
            "log_z_error": self.log_z_error,
            "why_no_log_z": self.why_no_log_z,
            "best_state": self.best_state if self.started or self.scouting else None,
        }


def _log_z_of(chain: Result) -> tuple[float, float]:
    """From the bridge to the mixture at whichever end of the ladder gives the smaller error."""
    guesses = chain._part("move")["log_z_guesses"]

    def routes(moments: Moments, system: System) -> Values:
        ends = numerics.logs(moments.means["from_mixture"] / moments.means["from_target"])
        free = thermodynamics.thermal(moments, system)["free_energy"]
        found = {}
        for end in (0, -1) if chain._about["bridges"] else (0,):
            rise = free[..., [end], :] - free
            rise[..., end, :] = 0
            found[str(end)] = guesses[end] + ends[..., [end], :] + rise
        return found

    level = chain.temperatures.tolist().index(1)
    found = [(e.mean[level], e.error[level]) for e in chain._counted().estimates(routes).values()]
    return min(found, key=lambda pair: pair[1])
