"""Values between the levels of a ladder."""

import numpy as np

from pytemper.core.arrays import Floats


def interpolated(levels: Floats, values: Floats, at: Floats, points: int) -> Floats:
    """[level, ...] values at other temperatures, by the polynomial through the nearest `points`."""
    if np.array_equal(levels, at):
        return values
    points, total = min(points, len(levels)), np.zeros((len(at), *values.shape[1:]))
    first = np.clip(np.searchsorted(levels, at) - 2, 0, len(levels) - points)
    for i in range(points):
        weight = np.ones(len(at))
        for j in set(range(points)) - {i}:
            weight *= (at - levels[first + j]) / (levels[first + i] - levels[first + j])
        total += (weight * values[first + i].T).T
    return total
