"""The density as the sampler sees it: its support, and its values in batches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pytemper.core.arrays import Array, Floats
from pytemper.densities.numerics import HUGE
from pytemper.densities.posterior import Cache, Posterior
from pytemper.densities.variational.records import Record

if TYPE_CHECKING:
    from pytemper.densities.options import Density


@dataclass
class Support(Record):
    """Bounds, which may be infinite. A periodic coordinate runs over one period from `low`."""

    low: Floats
    high: Floats
    periodic: Array

    @property
    def dim(self) -> int:
        return len(self.low)

    @cached_property
    def circles(self) -> Array:
        return np.flatnonzero(self.periodic)

    @cached_property
    def walls(self) -> tuple[Floats, Floats]:
        """The bounds that a move cannot cross."""
        low, high = np.maximum(self.low, -HUGE), np.minimum(self.high, HUGE)
        return np.where(self.periodic, -HUGE, low), np.where(self.periodic, HUGE, high)

    def contains(self, points: Floats) -> Array:
        inside: Any = ((points > self.walls[0]) & (points < self.walls[1])).all(-1)
        return inside

    def wrap(self, points: Floats) -> Floats:
        return self.nearest_image(points, None)

    def nearest_image(self, points: Floats, centre: Floats | None) -> Floats:
        """The points, moved by whole periods to lie around `centre`, or else within bounds."""
        if not len(at := self.circles):
            return points
        period = self.high[at] - self.low[at]
        first = self.low[at] if centre is None else centre[..., at] - period / 2
        points = points.copy()
        points[..., at] -= period * np.floor((points[..., at] - first) / period)
        if centre is None:  # against rounding errors
            points[..., at] = points[..., at].clip(self.low[at], self.high[at])
        return points

    def centre_of(self, points: Floats) -> Floats:
        """A centre that puts each circle's cut where the points are sparsest."""
        centre = np.zeros(self.dim)
        for at in self.circles:
            period = self.high[at] - self.low[at]
            angles = np.sort(points[:, at] % period)
            reach = 1 + len(angles) // 50
            gaps = np.append(angles[reach:], angles[:reach] + period) - angles
            centre[at] = angles[gaps.argmax()] + (gaps.max() + period) / 2
        return centre


@dataclass
class Target:
    """Likelihood times prior, or the prior alone. The bounds themselves are excluded."""

    posterior: Posterior
    support: Support
    start: Floats | None
    costly: bool  # whether points are evaluated one at a time, in Python
    cache: Cache | None = None

    @staticmethod
    def of(density: "Density", posterior: Posterior, start: Any, costly: bool) -> "Target":
        low, high = density.limits
        support = Support(low, high, density.period_array > 0)
        if start is not None:  # one on a bound is moved just inside
            inset = 1e-9 * np.minimum(high - low, np.maximum(np.abs(start), 1))
            start = np.clip(support.wrap(np.array(start, float)), low + inset, high - inset)
        return Target(posterior, support, start, costly)

    @property
    def dim(self) -> int:
        return self.support.dim

    @property
    def evaluations(self) -> int:
        return self.posterior.evaluations

    @property
    def has_prior(self) -> bool:
        return self.posterior.prior is not None

    @property
    def has_gradient(self) -> bool:
        return self.posterior.gradient is not None

    @property
    def draw_prior(self) -> Callable[[np.random.Generator, int], Floats] | None:
        return self.posterior.draw_prior

    @property
    def log_prior_integral(self) -> float | None:
        return self.posterior.log_prior_integral

    @property
    def is_dear(self) -> bool:
        """Whether to spare evaluations. A large model with a gradient has costly ones too."""
        return self.costly or (self.has_gradient and self.dim > 30)

    def cost(self, count: int) -> int:
        """The most evaluations that a call with `count` points can take."""
        return self.posterior.cost(count)

    def evaluate(self, points: Floats) -> tuple[Floats, Floats]:
        """The log prior and the log likelihood. Their sum is minus infinity out of bounds."""
        inside = self.support.contains(points)
        if inside.all():
            return self._evaluate(np.array(points, order="C"))
        found = np.full((2, len(points)), -np.inf)
        if inside.any():
            found[:, inside] = self._evaluate(np.ascontiguousarray(points[inside]))
        return found[0], found[1]

    def _evaluate(self, points: Floats) -> tuple[Floats, Floats]:
        log_prior, energy = self.posterior.evaluate(points, self.cache)
        return log_prior, -energy

    def log_density(self, points: Floats) -> Floats:
        """For points of any leading shape."""
        return np.add(*self.evaluate(points.reshape(-1, self.dim))).reshape(points.shape[:-1])

    def slopes(self, points: Floats) -> Floats:
        """The gradient, or zero where it is out of bounds or not finite."""
        assert self.posterior.gradient is not None
        slopes, inside = np.zeros(points.shape), self.support.contains(points)
        if inside.any():
            slopes[inside] = self.posterior.gradient(np.ascontiguousarray(points[inside]))
        return np.where(np.abs(slopes) < HUGE, slopes, 0)

    def prior_alone(self) -> "Target":
        return _Prior(self.posterior, self.support, self.start, self.costly)


class _Prior(Target):
    """A target with the prior in place of the likelihood. It keeps a count of its own."""

    evaluations = 0
    has_prior = has_gradient = False
    draw_prior = log_prior_integral = None

    def cost(self, count: int) -> int:
        return count

    def _evaluate(self, points: Floats) -> tuple[Floats, Floats]:
        assert self.posterior.prior is not None
        self.evaluations += len(points)
        values = self.posterior.prior(self.support.wrap(points))
        # Faults are left for the run to report, if it ever goes where they are.
        return np.zeros(len(points)), np.where(values < np.inf, values, -np.inf)
