"""Whether two runs' draws and log densities could come from one function."""

import numpy as np

from pytemper.core.arrays import Floats

DRAWS = 1000  # of each run
PAIRS = 50  # the closest ones, where a difference between the functions stands out most
STEEPER = 4  # by chance, the median slope of so many pairs varies by about a quarter


def one_function(ours: Floats, theirs: Floats) -> bool:
    """Each has rows of (log density, *point).

    Between neighbours from two runs, one function is as steep as between neighbours from one.
    A difference between two functions does not shrink with the distance, and looks steeper.
    """
    ours, theirs = (_thinned(rows) for rows in (ours, theirs))
    if min(len(ours), len(theirs)) < 2 * PAIRS:
        return True
    spread = np.vstack([ours, theirs])[:, 1:].std(axis=0)
    units = np.append(1, np.where(spread > 0, spread, 1))
    ours, theirs = ours / units, theirs / units
    within = max(_slope(rows[::2], rows[1::2]) for rows in (ours, theirs))
    return _slope(ours, theirs) <= STEEPER * within


def _thinned(rows: Floats) -> Floats:
    """Distinct draws in random order, so that a walker's steps do not pass for neighbours."""
    distinct = np.unique(rows[np.isfinite(rows).all(axis=1)], axis=0)
    return np.random.default_rng(0).permutation(distinct)[:DRAWS]


def _slope(first: Floats, second: Floats) -> float:
    """The median change of log density by distance, over the closest pairs."""
    distances = np.array([np.linalg.norm(second[:, 1:] - row[1:], axis=1) for row in first])
    nearest, distance = distances.argmin(axis=1), distances.min(axis=1)
    change = np.abs(first[:, 0] - second[nearest, 0])
    closest = np.argsort(distance)[:PAIRS]
    return float(np.median(change[closest] / (distance[closest] + np.finfo(float).eps)))
