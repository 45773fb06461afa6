"""The arithmetic of population annealing. Its bits do not depend on the processor."""

import math

import numpy as np

from pytemper.core.arrays import Floats, Ints
from pytemper.kernels import numerics

KEPT_SHARE = 0.8  # of the effective size, at each step in beta
STEP_LENGTH = 0.47  # the thermodynamic length of such a step, for normal energies
SMALLEST_RISE = 1e-90
NEGLIGIBLE = -600.0  # a log weight
# A quantity has forgotten its past once its correlation with that is below 1 - FORGOTTEN.
FORGOTTEN = 0.7
# Or the move can do no more: twice the sweeps took it less than STALLED times as far.
STALLED, FEWEST_STALLED = 1.15, 12


def weights_of(energies: Floats, rise: float) -> tuple[Floats, Floats]:
    """Each row's weights for a rise in beta, scaled to a largest of 1, and the log of their mean.

    A row whose energies are all infinite has weights of 0, and a log mean of minus infinity.
    """
    lowest = energies.min(-1, keepdims=True)
    lowest[lowest == np.inf] = 0
    logs = rise * (lowest - energies)
    weights = numerics.exps(logs) * (logs > NEGLIGIBLE)
    means = weights.mean(-1)
    return weights, np.where(means > 0, numerics.logs(means) - rise * lowest[..., 0], -np.inf)


def next_rise(energies: Floats, most: float) -> float:
    """The rise in beta that keeps KEPT_SHARE of the effective size of those of finite energy.

    It is found by bisecting its log (Del Moral, Doucet and Jasra, 2012).
    """
    finite = energies[energies < np.inf]

    def is_gentle(rise: float) -> bool:
        weights = weights_of(finite, rise)[0]
        total = weights.sum()
        return bool(total * total >= KEPT_SHARE * len(finite) * (weights * weights).sum())

    if is_gentle(most):
        return most
    low, high = min(SMALLEST_RISE, most), most
    while high > 1.01 * low:
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (middle, high) if is_gentle(middle) else (low, middle)
    return low


def offspring(weights: Floats, offsets: Floats, count: int) -> Ints:
    """How many of a row's `count` copies each walker gets, by systematic resampling.

    That is its expected number rounded up or down, if the row's offset is uniform on [0, 1).
    """
    totals = np.cumsum(weights, -1)
    ends = np.floor(totals / totals[..., -1:] * count + offsets[..., None]).astype(np.int64)
    return np.diff(np.minimum(ends, count), prepend=0)


def copies(counts: Ints) -> tuple[Ints, Ints]:
    """The targets and sources of the fewest copies that give each walker its count of offspring."""
    return np.flatnonzero(counts == 0), np.repeat(np.arange(len(counts)), np.maximum(counts - 1, 0))


def family_sizes(families: Ints) -> Floats:
    """For each row, rho_t: the mean size of a walker's family, those of the same first ancestor."""
    rows, size = families.shape
    members = np.bincount((families + size * np.arange(rows)[:, None]).ravel(), None, rows * size)
    return (members * members).reshape(rows, size).sum(1) / size


def displacements(start: Floats, now: Floats) -> Floats:
    """For each column, 1 less the correlation of its ranks then and now; 1 if it was constant."""
    found = np.ones(start.shape[1])
    for i, (before, after) in enumerate(zip(start.T, now.T, strict=True)):
        both = np.append(before, after)
        _, places, ties = np.unique(both, return_inverse=True, return_counts=True)
        ranks = (2 * np.cumsum(ties) - ties - len(both))[places].astype(float)
        change, spread = ranks[: len(before)] - ranks[len(before) :], (ranks * ranks).sum()
        found[i] = (change * change).sum() / spread if spread else 1
    return found


def is_decorrelated(now: Floats, halfway: Floats, sweeps: int) -> bool:
    """From the `displacements` after these sweeps and after half of them; 0 if that is unknown."""
    stalled = (now <= STALLED * halfway) & (sweeps >= FEWEST_STALLED)
    return bool(((now >= FORGOTTEN) | stalled).all())
