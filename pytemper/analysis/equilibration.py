"""The checks of equilibrium that any model may use. Each gives a `Doubt`, perhaps of no level."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pytemper.analysis.errors import student_limit
from pytemper.analysis.measurements import Estimate, Measurements
from pytemper.core.arrays import Floats, Ints

# Tests run at every level on several observables, so a single one must rarely fail by chance.
SIGMAS = 4.0
FEWEST_BINS = 8
FEWEST_INDEPENDENT_BINS = 8
FEWEST_ROUND_TRIPS = 5
MOST_NAMED = 8
# The checks that no longer run can pass.
UNMENDABLE = {"frozen", "trapped", "improper", "rounding"}


@dataclass(frozen=True)
class Doubt:
    """A reason not to trust the numbers at some levels."""

    check: str
    message: str
    levels: NDArray[np.bool_]
    samples: list[int] = field(default_factory=list)

    @property
    def mendable(self) -> bool:
        """Whether a longer run may remove it."""
        return self.check not in UNMENDABLE


def everywhere(check: str, message: str, levels: int, failed: bool | np.bool_ = True) -> Doubt:
    """A check that spoils all levels or none."""
    return Doubt(check, message, np.full(levels, failed))


def naming(
    check: str, message: str, levels: int, failed: ArrayLike, names: Sequence[object]
) -> Doubt:
    """The same, for a check of each of `names`. The message ends in those that failed."""
    culprits = [str(names[i]) for i in np.flatnonzero(failed).tolist()]
    listed = ", ".join(culprits[:MOST_NAMED]) + ", ..." * (len(culprits) > MOST_NAMED)
    return everywhere(check, f"{message} {listed}", levels, bool(culprits))


def significant(gap: Estimate) -> NDArray[np.bool_]:
    """At each level, whether a value that should be 0 is too far from it for chance."""
    return np.abs(gap.mean) > student_limit(SIGMAS, gap.independent) * gap.error + 1e-12


def enough_bins(data: Measurements) -> Doubt:
    few = len(data.counts) < FEWEST_BINS
    return everywhere("measurements", "too few measurements to judge", len(data.temperatures), few)


def visited(energy: Estimate) -> Doubt:
    return Doubt("measurements", "the walker was seldom or never here", ~np.isfinite(energy.error))


def no_drift(data: Measurements, estimates: dict[str, Estimate]) -> Doubt:
    """For each of these estimates, the last logarithmic bin must agree with the one before."""
    (_, early), (_, late) = data.logarithmic_bins()[-2:]
    before, after = early.by_sample(), late.by_sample()
    drifting = {}
    for name, estimate in estimates.items():
        change = after[name] - before[name]
        if data.samples > 1:
            drifting[name] = significant(data.disorder_average({"change": change})["change"])
        else:
            sizes = len(early.counts), len(late.counts)
            error = estimate.error * sum(sizes) / np.sqrt(sizes[0] * sizes[1])
            drifting[name] = np.abs(change[:, 0]) > SIGMAS * error + 1e-12
    names = ", ".join(name for name, levels in drifting.items() if levels.any())
    message = f"the last two logarithmic bins disagree in {names}"
    return Doubt("logarithmic_bins", message, np.any(list(drifting.values()), 0))


def long_enough(estimates: Iterable[Estimate]) -> Doubt:
    """Error bars from bins need a run of many autocorrelation times."""
    fewest = np.min([estimate.independent for estimate in estimates], 0)
    message = "the run is too few autocorrelation times long for its error bars"
    return Doubt("autocorrelation", message, fewest < FEWEST_INDEPENDENT_BINS)


def not_frozen(energy: Estimate) -> Doubt:
    frozen = energy.error < 1e-14 * np.abs(energy.mean)
    return Doubt("frozen", "the energy never changed, so the walker may be trapped", frozen)


def round_trips(trips: Ints, levels: int, unit: str) -> Doubt:
    """`trips` has a count for each sample or each chain, as `unit` says."""
    slow = np.flatnonzero(trips < FEWEST_ROUND_TRIPS)
    who = f"{slow.size} of {len(trips)} {unit}s" if len(trips) > 1 else "the run"
    message = f"{who} made fewer than {FEWEST_ROUND_TRIPS} round trips"
    samples = slow.tolist() if unit == "sample" else []
    return Doubt("round_trips", message, np.full(levels, slow.size > 0), samples)


def chains_agree(name: str, pooled: Estimate, means: Floats, errors: Floats) -> Doubt:
    """Each chain's [chain, level] mean must be near the pooled one."""
    # A chain that met no rare state has too small an error, so the largest stands for all.
    allowed = SIGMAS * np.fmax.reduce(errors) + 1e-12 * np.abs(pooled.mean)
    apart = (np.abs(means - pooled.mean) > allowed).any(0)
    return Doubt("chains", f"the chains disagree in {name}", apart)
