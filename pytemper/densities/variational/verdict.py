"""What one round measured, and the doubts that keep it from being certified."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytemper.analysis import chains
from pytemper.analysis.equilibration import Doubt, everywhere
from pytemper.core.arrays import Floats
from pytemper.densities.numerics import HUGE
from pytemper.densities.variational.chain import Measurements
from pytemper.densities.variational.evidence import Evidence, bridge
from pytemper.densities.variational.modes import Mode, find_modes
from pytemper.densities.variational.records import Record
from pytemper.densities.variational.search.findings import Findings
from pytemper.densities.variational.target import Support

LARGEST_DRIFT = 4.5  # standard errors, for the largest of many
ROUNDED_SHARE = 0.015  # of the draws; about a third as many again are then out of reach
LONE_SHARE = 0.03  # of the mass, in modes that only one search found


@dataclass(frozen=True)
class Goal:
    ess: float
    tolerance: float  # the error of log Z
    wants_log_z: bool


@dataclass
class Verdict(Record):
    diagnostics: Floats  # [(R-hat, ESS, tail ESS), (parameters, log density)]
    drift: float
    evidence: Evidence
    earlier: list[Evidence]  # from the rounds before, which had other references
    acceptance: Floats  # of swaps into each level
    modes: list[Mode]
    walkers: int
    stranded: int  # walkers that no jump reached for a long stretch, while most jumped often
    was_stranded: bool  # whether any was at the verdict before
    lone_share: float  # less its error
    annealed_excess: float  # by how much annealing surely found more mass than the walkers hold
    is_improper: bool
    is_rounded: bool  # whether much mass is nearer to a bound than floating point can be

    @staticmethod
    def of(
        support: Support,
        measured: list[Measurements],
        betas: Floats,
        findings: Findings,
        earlier: list[Evidence],
        last: "Verdict | None",
    ) -> "Verdict":
        draws = np.concatenate([np.array(m.draws.rows) for m in measured], 1)
        log_weights = np.concatenate([np.array(m.log_weights.rows) for m in measured], 1)
        swaps, walkers = measured[0].log_weights.seen, draws.shape[1]
        by_chain = draws.swapaxes(0, 1).reshape(len(measured), -1, draws.shape[2])[..., :-1]
        diagnostics = chains.diagnose(by_chain, walkers // len(measured))
        effective = float(np.median(np.fmax(diagnostics[1], 1)))
        modes, evidence = (
            find_modes(support, draws, effective, findings),
            bridge(log_weights, betas),
        )
        usual = np.median([m.renewals for m in measured])
        is_idle = np.array([m.longest_idle for m in measured]) >= swaps * np.clip(
            20 / usual, 0.25, 1
        )
        lone = [mode for mode in modes if _is_lone(mode, findings.searches, len(measured))]
        return Verdict(
            diagnostics=diagnostics,
            drift=_drift(draws[..., :-1]),
            evidence=evidence,
            earlier=earlier,
            acceptance=np.sum([m.swaps for m in measured], 0) / (swaps * walkers),
            modes=modes,
            walkers=walkers,
            stranded=int(is_idle.sum()) if usual >= 10 else 0,
            was_stranded=bool(last and last.stranded),
            lone_share=sum(m.weight for m in lone) - math.hypot(*(m.weight_error for m in lone)),
            annealed_excess=_lower_limit(findings.annealed_log_z)
            - evidence.log_z
            - 3 * evidence.error,
            is_rounded=_share_at_bounds(support, draws[..., :-2]) > ROUNDED_SHARE,
            is_improper=findings.diverges
            or _runs_away(support, draws[-1, :, :-2], [*earlier, evidence]),
        )

    def unseen_share(self, goal: Goal) -> float:
        """Where walkers have been stranded, about two walkers' worth of mass may be unseen."""
        has_stranded = self.stranded or self.was_stranded
        return min(2 / self.walkers, goal.tolerance / 3) if has_stranded else 0.0

    def log_z_error(self, goal: Goal) -> float:
        return math.hypot(self.evidence.error, self.unseen_share(goal))

    def shortfall(self, goal: Goal) -> float:
        """How many times longer the round had to be to reach the goal."""
        _, ess, tail_ess = self.diagnostics
        excess = self.log_z_error(goal) / goal.tolerance if goal.wants_log_z else 0
        fewest = np.minimum(ess, tail_ess / chains.TAIL_SHARE).min()
        return float(np.fmin(np.maximum(goal.ess / fewest, excess**2), HUGE))

    def is_only_short(self, goal: Goal) -> bool:
        """Whether the same round, a little longer, would do."""
        checks = {doubt.check for doubt in self.sampling_doubts(goal)}
        most = 1.5 if self.was_stranded else 3  # a reference that lately missed mass can improve
        return checks <= {"ess", "log_z_error", "r_hat"} and 1 < self.shortfall(goal) < most

    @property
    def needs_search(self) -> bool:
        return self.lone_share > LONE_SHARE or self.annealed_excess > 0

    @property
    def rise(self) -> float:
        """How much more log Z rose since the round before than its errors allow.

        A reference that is still spreading into a tail or a neck gains mass from round to round.
        """
        if not self.earlier:
            return 0.0
        now, then = self.evidence, self.earlier[-1]
        return now.log_z - then.log_z - 2.5 * math.hypot(now.error, then.error) - 0.002

    @property
    def _is_steady(self) -> bool:
        """Whether log Z has stopped rising, and has lost no mass that a sound round had."""
        now, sound = self.evidence, [each for each in self.earlier if each.is_consistent]
        if not (self.earlier and self.earlier[-1].is_consistent and self.rise <= 0):
            return False
        return all(
            e.log_z - now.log_z < 3.3 * math.hypot(now.error, e.error) + 0.002 for e in sound
        )

    def _is_stranding_slight(self, goal: Goal) -> bool:
        """Whether the stranded walkers are so few, and log Z so steady, that they hide little."""
        if not self.earlier or self.stranded > max(self.walkers // 128, 1):
            return not self.stranded
        then = self.earlier[-1]
        change = max(then.error, abs(self.evidence.log_z - then.log_z))
        return not self.stranded or change < goal.tolerance / 2

    def sampling_doubts(self, goal: Goal, names: Sequence[str] = ()) -> list[Doubt]:
        """Those that more rounds can mend. `names` are of the parameters."""
        evidence, names = (
            self.evidence,
            [*(names or range(self.diagnostics.shape[1] - 1)), "log_prob"],
        )
        doubts = list(chains.doubts(self.diagnostics, goal.ess, 1, names))
        if goal.wants_log_z:
            doubts.append(chains.log_z_doubt(self.log_z_error(goal), goal.tolerance, 1))
        apart = abs(evidence.from_reference - evidence.from_walkers)
        failures = [
            ("drift", "the two halves of the draws differ", self.drift > LARGEST_DRIFT),
            ("rounds", "the mass found has not held steady for two rounds", not self._is_steady),
            ("bridge", f"two estimates of log Z differ by {apart:.3g}", not evidence.is_consistent),
            (
                "stranded",
                f"{self.stranded} of the walkers stayed where jumps do not reach",
                not self._is_stranding_slight(goal),
            ),
        ]
        doubts += [everywhere(check, message, 1, failed) for check, message, failed in failures]
        return [doubt for doubt in doubts if doubt.levels.any()]

    def doubts(self, goal: Goal, names: Sequence[str]) -> list[Doubt]:
        lone = f"{self.lone_share:.0%} of the mass is in modes that only one search found"
        failures = [
            ("lone_modes", f"{lone}, so others may be unseen", self.lone_share > LONE_SHARE),
            (
                "missing_mass",
                "annealing found more mass than the draws hold",
                self.annealed_excess > 0,
            ),
            (
                "improper",
                "the density seems to have no finite integral: give bounds or a proper prior",
                self.is_improper,
            ),
            (
                "rounding" if len(self.earlier) > 2 else "drift",  # walkers may have begun there
                "some mass is nearer to a bound than floating point reaches: sample a log or logit",
                self.is_rounded,
            ),
        ]
        found = [everywhere(check, message, 1) for check, message, failed in failures if failed]
        # A fault that no longer run can mend comes first, as it explains the others.
        return sorted(self.sampling_doubts(goal, names) + found, key=lambda doubt: doubt.mendable)


def _share_at_bounds(support: Support, x: Floats) -> float:
    """The largest share of a coordinate's draws that are among the last numbers before a bound."""
    bounds = np.array(support.walls)[:, None, None]
    is_at = np.abs(x - bounds) < np.maximum(1e4 * np.spacing(np.abs(bounds)), 1e-290)
    return float(is_at.mean((1, 2)).max())


def _runs_away(support: Support, x: Floats, rounds: list[Evidence]) -> bool:
    """Whether walkers are far out towards an open end, and log Z has grown in every round."""
    reach = np.abs(x[:, support.high - support.low == np.inf]).max(initial=0)
    rises = np.diff([each.log_z for each in rounds])
    return bool(reach > HUGE**0.5 or (reach > 1e12 and len(rises) > 4 and rises.min() > 1))


def _drift(draws: Floats) -> float:
    """The largest change of a location or spread between the halves, in standard errors."""
    half, walkers = len(draws) // 2, draws.shape[1]
    if not half:
        return math.inf
    low, middle, high = np.quantile(draws[:: 1 + len(draws) // 16], [0.05, 0.5, 0.95], (0, 1))
    unit = ((draws - middle) / (high - low + 1 / HUGE)).clip(-0.75, 0.75)
    changes = np.hstack([v[-half:].mean(0) - v[:half].mean(0) for v in (unit, np.abs(unit))])
    return float((np.abs(changes.mean(0)) / (changes.std(0, ddof=1) + 1e-9)).max() * walkers**0.5)


def _is_lone(mode: Mode, searches: int, chains: int) -> bool:
    """Found just once, and not followed by a larger search that had the chance to find more."""
    if not len(mode.finders):
        return searches == chains
    return len(mode.finders) == 1 and mode.finders[0] >= searches - chains and searches > 1


def _lower_limit(log_z: Floats) -> float:
    """Annealing's log Z is noisy, and low if it missed a mode, but is seldom high in all chains."""
    if len(log_z) < 2 or not np.isfinite(log_z).all():
        return -math.inf
    return float(log_z.mean() - 0.3 - 5 * log_z.std(ddof=1) / math.sqrt(len(log_z)))
