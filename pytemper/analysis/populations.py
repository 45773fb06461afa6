"""What independent runs of population annealing say together (Wang, Machta and Katzgraber, 2015).

A run weighs as much as its estimate of Z. Arrays begin [run, level], coldest first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pytemper.analysis.equilibration import Doubt
from pytemper.analysis.errors import jackknife_error, student_limit
from pytemper.analysis.measurements import Estimate
from pytemper.core.arrays import Floats
from pytemper.kernels import numerics

FEWEST_FAMILIES = 16  # a run's population over its rho_t
FEWEST_FAMILIES_IN_ALL = 400
LARGEST_SPREAD = 0.4  # of the runs' Z, as a share of its mean
# For the drift at each of what may be hundreds of levels, and for its sum over them.
LEVEL_SIGMAS, TOTAL_SIGMAS = 4.25, 3.1
RARE_EXCITATION = 10.0  # about how many T above the rest is a state that one walker may reach


def totals(terms: Floats) -> Floats:
    """The sum over all runs, followed by the sums that leave out each in turn."""
    zero = np.zeros_like(terms[:1])
    before = np.concatenate([zero, np.cumsum(terms, 0)])
    after = np.concatenate([np.cumsum(terms[::-1], 0)[::-1], zero])
    return np.concatenate([before[-1:], before[:-1] + after[1:]])


def estimate(values: Floats, floor: Floats | float = 0.0) -> Estimate:
    """From values that are laid out as `totals` are. `floor` is an error that no run can show.

    The error is widened by Student's factor at two sigmas, since the runs may be few.
    """
    groups = np.full(values.shape[1:], len(values) - 1.0)
    widening = np.round(student_limit(2, groups) / 2, 6)
    error = jackknife_error(values[1:]) * widening
    return Estimate(values[0], np.sqrt(error * error + floor * floor), values[1:], groups)


@dataclass(frozen=True)
class WeightedRuns:
    log_z: Floats

    @cached_property
    def weights(self) -> Floats:
        """The largest at each level is 1."""
        logs = self.log_z - self.log_z.max(0)
        return numerics.exps(logs) * (logs > -np.inf)

    def paired(self) -> "WeightedRuns":
        """Runs 2k and 2k + 1 together, for what is measured on a walker of each."""
        return WeightedRuns(self.log_z[::2] + self.log_z[1::2])

    def means(self, values: Floats) -> Floats:
        """The weighted mean, laid out as `totals` are."""
        weights = self.weights.reshape(self.weights.shape + (1,) * (values.ndim - 2))
        return totals(weights * values) / totals(weights)

    def log_mean(self) -> Floats:
        """The log of the mean Z, laid out as `totals` are."""
        counts = totals(np.ones_like(self.log_z))
        return numerics.logs(totals(self.weights) / counts) + self.log_z.max(0)

    def doubts(self, family_sizes: Floats, drifts: Floats, population: int) -> Iterator[Doubt]:
        families = population / self.means(family_sizes)[0]
        fewest = max(FEWEST_FAMILIES, FEWEST_FAMILIES_IN_ALL / len(self.log_z))
        message = f"too few families survive: the population is under {fewest:.3g} times rho_t"
        yield Doubt("families", message, ~(families >= fewest))
        spread = self.weights.std(0, ddof=1) / self.weights.mean(0)
        message = f"the independent runs differ in Z by over {LARGEST_SPREAD:.0%}"
        yield Doubt("log_z_spread", message, _and_colder(~(spread <= LARGEST_SPREAD)))
        # Resampling leaves a population in equilibrium, unless it lacks states that now matter.
        each, floor = self.means(drifts), RARE_EXCITATION / (population * len(drifts))
        lagging = np.array(_beyond(LEVEL_SIGMAS, estimate(each, floor)).any(1))
        lagging[0] |= _beyond(TOTAL_SIGMAS, estimate(each.sum(1), floor)).any()
        message = "the energy drifted during the sweeps, so the population lags behind the cooling"
        yield Doubt("drift", message, _and_colder(lagging))


def _beyond(sigmas: float, gap: Estimate) -> NDArray[np.bool_]:
    return np.abs(gap.mean) > student_limit(sigmas, gap.independent) * gap.error


def _and_colder(failed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A population that lost its way at one level carries that to all colder ones."""
    return np.logical_or.accumulate(failed[::-1])[::-1]
