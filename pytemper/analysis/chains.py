"""What independent chains say together."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pytemper.analysis.equilibration import Doubt, everywhere, naming
from pytemper.analysis.errors import inefficiency
from pytemper.analysis.measurements import Estimate
from pytemper.core.arrays import Floats

BLOCKS = 128  # of each half of a chain
USUAL_ESS, USUAL_LOG_Z_ERROR = 4000.0, 0.025
TAIL, TAIL_SHARE = 0.05, 0.5  # the mass in each tail, and the share of the ESS that it needs
LARGEST_R_HAT = 1.01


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


@np.errstate(all="ignore")
def effective_size(blocks: Floats, independent: bool = True) -> float:
    """Of the mean of [block, draw] values, from the scatter of the blocks' means.

    Blocks that are not `independent` follow each other, and their autocorrelation is allowed for.
    Chains that disagree then show as a long one.
    """
    means = blocks.mean(1)
    variance = means.var(ddof=1) * (1 if independent else inefficiency(means))
    return float(
        np.fmin(len(means) * blocks.var() / variance, blocks.size * (1 if independent else 2))
    )


def _r_hat(halves: Floats) -> Floats:
    within = halves.var(1, ddof=1).mean()
    return np.sqrt(1 - 1 / halves.shape[1] + halves.mean(1).var(ddof=1) / (within + 1e-300))


def _doubled_ranks(values: Floats) -> Floats:
    """Twice each rank, from 0. Ties, which every refused move makes, get their mean rank."""
    order = np.argsort(values)
    starts = np.flatnonzero(np.diff(values[order], prepend=-np.inf, append=np.inf))
    ranks = np.empty(len(values), int)
    ranks[order] = np.repeat(starts[:-1] + starts[1:] - 1, np.diff(starts))
    return ranks


@np.errstate(all="ignore")
def diagnose(draws: Floats, walkers: int | None = None) -> Floats:
    """[(R-hat, bulk ESS, tail ESS), parameter] of [chain, draw, parameter]; NaN if too few.

    All are of rank-normalised draws, and R-hat is the larger of the split and the folded one
    (Vehtari et al., 2021). If each chain is so many independent `walkers` end to end, effective
    sizes come from the scatter of their means, which misses no slow mode that parts them.
    """
    from scipy.special import ndtri

    chains, count, parameters = draws.shape
    found, half, size = np.full((3, parameters), np.nan), count // 2, chains * count
    if half < 4:
        return found
    scores = ndtri((np.arange(2 * size) / 2 + 0.625) / (size + 0.25))
    block = count // walkers if walkers else half // min(BLOCKS, half)
    for i in range(parameters):
        z = scores[_doubled_ranks(draws[..., i].ravel())].reshape(chains, count)
        halves = z[:, : 2 * half].reshape(-1, half)
        found[0, i] = max(_r_hat(halves), _r_hat(np.abs(halves)))
        blocks = z[:, : count - count % block].reshape(-1, block)
        tails = (side < ndtri(TAIL) for side in (blocks, -blocks))
        bulk, *in_tails = (effective_size(each, bool(walkers)) for each in (blocks, *tails))
        found[1:, i] = bulk, min(in_tails)
    return found


def log_z_tolerance(ess: float) -> float:
    """The error of log Z that goes with a goal of so many effective draws."""
    return USUAL_LOG_Z_ERROR * math.sqrt(USUAL_ESS / ess)


def doubts(
    diagnostics: Floats, ess: float, levels: int, names: Sequence[object]
) -> Iterator[Doubt]:
    """The checks of what `diagnose` gave, for a goal of `ess` effective draws."""
    r_hat, bulk, tail = diagnostics
    largest = max(LARGEST_R_HAT, 1 + 10 / ess)  # chance alone gives about 1 + 4 / ess
    yield naming("r_hat", f"R-hat is over {largest:.3g} for", levels, ~(r_hat <= largest), names)
    message = (
        f"there are under {ess:,.0f} effective draws, or {TAIL_SHARE * ess:,.0f} in a tail, of"
    )
    yield naming("ess", message, levels, ~((bulk >= ess) & (tail >= TAIL_SHARE * ess)), names)


def log_z_doubt(error: float, tolerance: float, levels: int) -> Doubt:
    message = f"the error of log Z is {error:.3g}, which is over {tolerance:.3g}"
    return everywhere("log_z_error", message, levels, not error <= tolerance)
