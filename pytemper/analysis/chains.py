"""What independent chains say together."""

import numpy as np

from pytemper.analysis.errors import inefficiency
from pytemper.analysis.measurements import Estimate
from pytemper.core.arrays import Floats

BLOCKS = 128  # of each half of a chain


@np.errstate(all="ignore")
def pooled(means: Floats, errors: Floats) -> Estimate:
    """Of [chain, level] values, NaN where a chain has none.

    The error is that of the chains' own bins, or of their scatter if that is larger.
    """
    known = np.isfinite(means)
    count = known.sum(0)
    mean = np.where(known, means, 0).sum(0) / count
    within = np.square(np.where(known, errors, 0)).sum(0) / (count * count)
    between = np.square(np.where(known, means - mean, 0)).sum(0) / (
        count * np.maximum(count - 1, 1)
    )
    error = np.where(count > 0, np.sqrt(np.maximum(within, between)), np.inf)
    return Estimate(mean, error, means, count.astype(float))


def _r_hat(halves: Floats) -> Floats:
    within = halves.var(1, ddof=1).mean()
    return np.sqrt(1 - 1 / halves.shape[1] + halves.mean(1).var(ddof=1) / within)


@np.errstate(all="ignore")
def r_hat_and_ess(draws: Floats) -> tuple[Floats, Floats]:
    """For each parameter of [chain, draw, parameter] draws; NaN if there are too few.

    R-hat is the larger of the split ones of the draws and of their distances from the centre
    (Vehtari et al., 2021, without ranks). The effective size comes from the means of blocks.
    """
    found, length = np.full((2, draws.shape[2]), np.nan), draws.shape[1] // 2
    blocks = min(BLOCKS, length)
    for i in range(draws.shape[2] if length >= 4 else 0):
        halves = draws[:, : 2 * length, i].reshape(-1, length)
        halves = halves - halves.mean()
        found[0, i] = max(_r_hat(halves), _r_hat(np.abs(halves)))
        means = halves[:, : length - length % blocks].reshape(len(halves), blocks, -1).mean(2)
        # Joined end to end, chains that disagree show as a long autocorrelation.
        series = means.ravel()
        found[1, i] = halves.var() / (series.var() * inefficiency(series) / series.size)
    return found[0], found[1]
