"""The gradient of a log density in sampled coordinates, and the check of a user's gradient."""

from typing import TYPE_CHECKING

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities.functions import Function
from pytemper.densities.likelihood import shared_out

if TYPE_CHECKING:
    from pytemper.densities.options import Density
    from pytemper.densities.posterior import Posterior

# The check's steps, as shares of a coordinate's size. The long ones suit single precision.
CHECK_STEPS = (1e-4, 1e-3, 1e-2, 1e-6, 1e-7)
TOLERANCE = 0.01


class Gradient:
    """The user gives that of `log_prob`. A prior or its transform is differenced."""

    def __init__(self, density: "Density", posterior: "Posterior") -> None:
        self.density, self.posterior = density, posterior
        self._users = density.calling("gradient")
        self._shared = shared_out(self._chain_rule, posterior.team, density.dim)

    def __call__(self, points: Floats) -> Floats:
        """[point, coordinate]; 0 outside the bounds or the prior's support, and where infinite."""
        (low, high), periods = self.density.limits, self.density.period_array
        with np.errstate(all="ignore"):
            if periods.any():
                points = np.where(periods > 0, low + (points - low) % periods, points)
            inside = ((low <= points) & (points <= high)).all(1)
        if self.density.log_prior and self.posterior.prior:
            inside[inside] = self.posterior.prior(points[inside]) > -np.inf
        found, points = np.zeros(points.shape), points[inside]
        if len(points):
            slopes = self._of_likelihood(points)
            with np.errstate(all="ignore"):
                found[inside] = slopes + self._of_prior(points)
        found[~np.isfinite(found) | self.density.coordinates.is_integer] = 0
        return found

    def _of_likelihood(self, points: Floats) -> Floats:
        posterior = self.posterior
        posterior.kernel.evaluations += posterior.cost(len(points))
        parts = np.split(points, range(posterior.batch, len(points), posterior.batch))
        return np.vstack([self._shared(part) for part in parts])

    def _chain_rule(self, points: Floats) -> Floats:
        density = self.density
        parameters = density.to_parameters(points)
        slopes = self._users(parameters)
        if not density.coordinates.transformed:
            return slopes[:, density.coordinates.free]
        with np.errstate(all="ignore"):
            return self._differences(
                lambda moved: ((density.to_parameters(moved) - parameters) * slopes).sum(1), points
            )

    def _of_prior(self, points: Floats) -> Floats | float:
        if self.density.sampled_prior:
            return self.density.sampled_prior.gradient(points)
        if (prior := self.posterior.prior) is None:
            return 0.0
        here = prior(points)
        return self._differences(lambda moved: prior(moved) - here, points)

    def _sizes(self, points: Floats) -> Floats:
        """For each coordinate, a distance that stays within the bounds."""
        low, high = self.density.limits
        return np.minimum(np.maximum(np.abs(points), 0.1), np.minimum(points - low, high - points))

    def _differences(self, rise: Function, points: Floats) -> Floats:
        """Forward differences of a function whose `rise` from these points is given."""
        found, ahead = np.empty(points.shape), points + 1e-7 * self._sizes(points)
        for at in range(points.shape[1]):
            moved = points.copy()
            moved[:, at] = ahead[:, at]
            found[:, at] = rise(moved)
        return found / (ahead - points)

    def check(self, point: Floats) -> None:
        """Refuse a slope that no central difference confirms, if two of those agree instead."""
        claimed, sizes = self._of_likelihood(point[None])[0], self._sizes(point)
        suspects = np.flatnonzero(~self.density.coordinates.is_integer & (sizes > 0))
        measured = np.full((len(CHECK_STEPS), len(point)), np.nan)
        for share, slopes in zip(CHECK_STEPS, measured, strict=True):
            steps = share * sizes[suspects]
            shifts = steps[:, None] * np.eye(len(point))[suspects]
            energies = self.posterior.evaluate(np.vstack([point - shifts, point + shifts]))[1]
            behind, ahead = np.where(np.isfinite(energies), energies, np.nan).reshape(2, -1)
            slopes[suspects] = (behind - ahead) / (2 * steps)
            rounding = 1e-14 * np.abs(ahead) / steps
            allowed = TOLERANCE * np.abs(slopes[suspects]) + rounding
            suspects = suspects[~(np.abs(slopes - claimed)[suspects] <= allowed)]
        for at in suspects:
            found = np.sort(measured[:, at])
            close = np.diff(found) <= TOLERANCE / 10 * np.abs(found[1:])
            # Short steps find no slope in single precision, so 0 counts only if all steps find it.
            close &= (found[1:] != 0) | (not found.any())
            if close.any():
                density, cube = self.density, self.density.coordinates.transformed
                raise ValueError(
                    f"gradient is wrong for {density.coordinates.names[at]}: it gives a slope of "
                    f"{claimed[at]:.6g}{' in the unit cube' * cube}, where that of log_prob is "
                    f"{found[close.argmax()]:.6g}, at " + density.name_point(point)
                )
