"""The point of the unit cube that a prior transform takes to given parameters."""

from collections.abc import Callable

import numpy as np

from pytemper.core.arrays import Floats

EDGE = 2.0**-53  # a transform is kept this far from the cube's faces, where it may be infinite
TOLERANCE = 1e-6  # of a parameter's spread


def inverted(transform: Callable[[Floats], Floats], parameters: Floats) -> Floats | None:
    """For [point, parameter]; None if some point is not reached.

    Bisection, one coordinate after another, inverts a transform in which each parameter is
    monotone in its own coordinate, and otherwise depends on earlier ones. Least squares follows.
    """
    from scipy.optimize import least_squares

    dim = parameters.shape[1]
    lower, upper = (transform(0.5 + sign * np.eye(dim) / 4) for sign in (-1, 1))
    rises, spread = upper.diagonal() >= lower.diagonal(), np.abs(upper - lower).max(0)
    spread = np.maximum(spread, 1e-6 * np.abs(parameters).max(0) + 1e-300)
    found = np.full(parameters.shape, 0.5)

    def bisect(at: int, past: Callable[..., Floats]) -> Floats:
        found[:, at], sign = 0.5, 1 if rises[at] else -1
        for step in 0.5 ** np.arange(2, 54):
            beyond = past(sign * transform(found)[:, at], sign * parameters[:, at])
            found[:, at] += np.where(beyond, -step, step)
        return found[:, at].copy()

    def misfit(point: Floats, wanted: Floats) -> Floats:
        return np.nan_to_num((transform(point[None])[0] - wanted) / spread, nan=1e6)

    for at in range(dim):  # to the middle of any range that gives one value, as for an integer
        found[:, at] = (bisect(at, np.greater_equal) + bisect(at, np.greater)) / 2
    for point, wanted in zip(found, parameters, strict=True):
        if np.abs(misfit(point, wanted)).max() > TOLERANCE:
            guess = np.clip(point, 0.05, 0.95)
            point[:] = least_squares(misfit, guess, bounds=(0, 1), args=(wanted,), gtol=1e-14).x
            if np.abs(misfit(point, wanted)).max() > TOLERANCE:
                return None
    return found
