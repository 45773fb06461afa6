"""log Z by bridge sampling between neighbouring levels (Bennett, 1976; Meng and Wong, 1996).

Errors come from the scatter between walkers, which are independent, so they allow for all
correlation in time and between levels.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pytemper.core.arrays import Floats
from pytemper.densities.variational.records import Record

# Any offset of the bridge gives a consistent estimate. A high one is importance sampling with
# clipped weights, which rests on the reference's draws; a low one rests on the walkers'.
OFFSETS = np.array([-2.0, 0.0, 1.5, 3.0])


@dataclass
class Evidence(Record):
    log_z: float
    error: float
    from_reference: float  # the estimate at the highest offset
    from_walkers: float  # and at the lowest
    difference_error: float  # of those two

    @property
    def is_consistent(self) -> bool:
        """Whether the two estimates agree, as they must if the walkers are in equilibrium."""
        return abs(self.from_reference - self.from_walkers) <= 4.5 * self.difference_error + 0.002


def bridge(log_weights: Floats, betas: Floats) -> Evidence:
    """From [swap, walker, level] logs of target over reference, where level 0 is the reference."""
    walkers = log_weights.shape[1]
    estimates, influences = np.zeros(len(OFFSETS)), np.zeros((len(OFFSETS), walkers))
    for i, rise in enumerate(np.diff(betas, prepend=0)):
        lower, upper = rise * log_weights[..., i], rise * log_weights[..., i + 1]
        stride = 1 + len(lower) // 32
        balance = _balance(lower[::stride], upper[::stride])
        for k, level in enumerate(balance + OFFSETS):
            up, down = expit(lower - level).mean(0), expit(level - upper).mean(0)
            estimates[k] += level + np.log(up.mean() / down.mean())
            influences[k] += up / up.mean() - down / down.mean()
    if not (np.isfinite(estimates).all() and np.isfinite(influences).all()):
        return Evidence(math.nan, math.inf, math.nan, math.nan, math.inf)
    errors = influences.std(1, ddof=1) / math.sqrt(walkers)
    # Correlated walkers move the best offset up from 0. A small gain would be only noise.
    best = 1 + int((errors[1:] * [1, 1.1, 1.2]).argmin())
    difference = float((influences[-1] - influences[0]).std(ddof=1)) / math.sqrt(walkers)
    log_z, high, low = estimates[[best, -1, 0]].tolist()
    return Evidence(log_z, float(errors[best]), high, low, difference)


def _balance(lower: Floats, upper: Floats) -> float:
    """Bennett's self-consistent level, roughly, by bisection."""
    low, high = float(upper.min()) - 15, float(upper.max()) + 1
    low, high = max(low, float(np.median(upper)) - 1e3), min(high, float(np.median(upper)) + 1e3)
    for _ in range(14):
        middle = (low + high) / 2
        is_low = expit(lower - middle).sum() > expit(middle - upper).sum()
        low, high = (middle, high) if is_low else (low, middle)
    return (low + high) / 2
