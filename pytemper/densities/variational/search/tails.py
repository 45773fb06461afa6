"""A look far along the tails and close to the bounds, for signs that a density has no integral.

Walkers cannot show this if the density levels off far below its peak.
"""

import contextlib

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities.numerics import HUGE
from pytemper.densities.variational.search.peaks import Peak
from pytemper.densities.variational.target import Target

STRIDE, STRIDES = 30.0, 6  # each look is so many times further out
DEEPEST = 60.0  # nats below the start of a ray, at which it is given up
LEAST_FALL = 0.03  # of the log mass from one stride to the next, in a proper density


def most_evaluations(target: Target) -> int:
    return (STRIDES + 1) * target.cost(4 * target.dim + 2)


def diverges(target: Target, points: Floats, peak: Peak | None) -> bool:
    """Whether the mass for each tenfold distance fails to fall along some ray.

    `points` are typical ones. Rays run out through the furthest of them, along open axes and the
    peak's longest axis, and from the nearest of them to within rounding errors of each bound.
    """
    support, middle = target.support, np.median(points, 0)
    rays: list[tuple[Floats, Floats, float]] = []  # the origin, the first step and the stride
    for axis in np.flatnonzero(~support.periodic):
        unit = np.eye(support.dim)[axis]
        for bound, extreme in ((support.low[axis], np.argmin), (support.high[axis], np.argmax)):
            point = points[extreme(points[:, axis])]
            gap, least = point[axis] - bound, max(1e3 * np.spacing(abs(bound)), 1 / HUGE)
            if np.isinf(bound):
                rays += [
                    (middle, step, STRIDE) for step in (point - middle, (point - middle) * unit)
                ]
            elif STRIDE**2 * least < abs(gap) < np.ptp(points[:, axis]):
                stride = (least / abs(gap)) ** (1 / STRIDES)
                rays.append((np.where(unit, bound, point), unit * gap, stride))
    if peak is not None and np.isinf(support.high - support.low).any():
        longest = peak.shape.root[np.linalg.norm(peak.shape.root, axis=1).argmax()]
        rays += [(peak.shape.mean, step, STRIDE) for step in (longest, -longest)]
    rays = [ray for ray in rays if ray[1].any()]
    with contextlib.suppress(ValueError):  # so far out, the user's function may well overflow
        return bool(rays) and _any_holds_up(target, *map(np.array, zip(*rays, strict=True)))
    return False


def _any_holds_up(target: Target, origins: Floats, steps: Floats, strides: Floats) -> bool:
    first = masses = target.log_density(origins + steps)
    alive, falls = np.flatnonzero(first > -np.inf), np.zeros(len(first))
    for count in range(1, STRIDES + 1):
        factors, found = strides[alive] ** count, masses.copy()
        found[alive] = target.log_density(origins[alive] + factors[:, None] * steps[alive])
        found[alive] += np.log(factors)
        falls, masses = masses - found, found
        is_falling = (falls[alive] > 1) & (count > 2)
        alive = alive[(masses[alive] > first[alive] - DEEPEST) & ~is_falling]
    return bool((falls[alive] < LEAST_FALL).any())
