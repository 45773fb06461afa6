"""Newton's method from many points at once, which also measures the shape of each peak.

Derivatives are finite differences in a frame that each step whitens further, so correlations
and scales that differ by many powers of ten cost only a few more steps.
"""

from dataclasses import dataclass

import numpy as np

from pytemper.core.arrays import Array, Floats
from pytemper.densities.numerics import HUGE
from pytemper.densities.variational.records import Record
from pytemper.densities.variational.target import Target

STRIDES = 2.0 ** np.array([-8, -5, -3, -2, -1, 0, 1, 3])  # multiples of the Newton step
WIDTH = 0.2  # of the stencil, in standard deviations
CLIFF = 1e8  # a fall of this many times the log density's size is the edge of the support
MOST_STALLS = 3
LEAST_GAIN = 0.02
STENCIL_NUMBERS = 2**20  # in memory at once


def step_cost(target: Target) -> int:
    """The evaluations in one step of one climb."""
    dim = target.dim
    return len(STRIDES) + 1 + (2 * dim if target.has_gradient else dim * (dim + 3) // 2)


@dataclass
class Climbs(Record):
    points: Floats  # [climb, coordinate]
    heights: Floats
    roots: Floats  # [climb, axis, coordinate]: each axis is one standard deviation long
    whiteners: Floats  # their inverses
    stalls: Floats  # steps in a row that gained next to nothing
    steps: int = 0

    @staticmethod
    def begin(points: Floats, heights: Floats, scale: Floats) -> "Climbs":
        roots, whiteners = (np.tile(np.diag(s), (len(points), 1, 1)) for s in (scale, 1 / scale))
        return Climbs(points, heights, roots, whiteners, np.zeros(len(points)))

    def take(self, rows: Array) -> "Climbs":
        frames = self.roots[rows], self.whiteners[rows]
        return Climbs(self.points[rows], self.heights[rows], *frames, self.stalls[rows], self.steps)

    @property
    def collapsed(self) -> Array:
        """Which have followed an ever narrower neck, to where rounding errors show."""
        return (np.abs(self.points[..., None] * self.whiteners).max((1, 2)) > 1e12) | (
            np.abs(self.whiteners).max((1, 2)) > HUGE**0.5
        )

    def step(self, target: Target) -> Array:
        """Move uphill and whiten the frames. Returns which climbs have ended."""
        support = target.support
        low, high = support.walls
        reach = 2.001 * WIDTH * np.abs(self.roots).max(1)
        centres = np.clip(self.points, low + reach, high - reach)
        measure = _from_gradients if target.has_gradient else _from_values
        slope, curvature = measure(target, centres, WIDTH * self.roots)
        slope, curvature = _finite(slope / WIDTH), _finite(curvature / WIDTH**2)
        slope -= _apply(_apply(self.points - centres, self.whiteners), curvature)

        # Saddles are treated as peaks. The bounds limit a peak's width, and so does the slope
        # along a coordinate that is pressed against one.
        sizes, axes = np.linalg.eigh(curvature)
        curvature = (axes * np.abs(sizes)[:, None]) @ axes.mT
        gradient = _apply(slope, self.whiteners.mT)
        pressed = np.where(gradient > 0, high - self.points, self.points - low) < reach / 100
        limits = 12 / np.square(support.high - support.low) + pressed * gradient**2
        curvature += (self.roots * limits[:, None]) @ self.roots.mT
        sizes, axes = np.linalg.eigh(_finite(curvature))
        sizes = np.maximum(sizes, 1e-2)
        roots = axes.mT @ self.roots
        newton = _apply(_apply(gradient * ~pressed, roots.mT) / sizes, roots) * ~pressed
        factors = np.sqrt(np.minimum(sizes, 1e4))
        self.roots = roots / factors[..., None]
        self.whiteners = self.whiteners @ axes * factors[:, None]

        margin = np.maximum(reach / 1000, 1e-15 * np.abs(self.points))[:, None]
        tries = self.points[:, None] + STRIDES[:, None] * newton[:, None]
        tries = support.wrap(np.clip(tries, low + margin, high - margin))
        heights = target.log_density(tries)
        best, gains = heights.argmax(1), heights.max(1) - self.heights
        self.points = np.where((gains > 0)[:, None], tries[np.arange(len(best)), best], self.points)
        self.heights = np.maximum(heights.max(1), self.heights)
        self.stalls = (self.stalls + 1) * (gains < LEAST_GAIN)
        self.steps += 1
        # On a cusp or a plateau the frame never comes to rest.
        at_rest = (self.stalls > 0) & (np.abs(np.log(sizes)).max(1) < 1)
        return at_rest | (self.stalls > MOST_STALLS)


def _apply(vectors: Floats, matrices: Floats) -> Floats:
    return (vectors[:, None] @ matrices)[:, 0]


def _finite(values: Floats) -> Floats:
    return np.where(np.abs(values) < HUGE, values, 0)


def _from_values(target: Target, centres: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """First differences along the axes, and minus the second ones, one-sided at a cliff."""
    count, dim = centres.shape
    middle = centres[:, None]
    values = target.log_density(np.concatenate([middle, middle + axes, middle - axes], 1))
    i, j = np.triu_indices(dim, 1)
    both, chunk = np.empty((count, len(i))), 1024 * max(STENCIL_NUMBERS // (1024 * count * dim), 1)
    for part in (slice(first, first + chunk) for first in range(0, len(i), chunk)):
        both[:, part] = target.log_density(middle + axes[:, i[part]] + axes[:, j[part]])
    rises = np.hstack([values[:, 1:], both]) - values[:, :1]
    rises[~(np.abs(rises) < CLIFF * (1 + np.abs(values[:, :1])))] = np.nan
    ahead, behind, both = np.split(rises, [dim, 2 * dim], 1)
    curvature = np.empty((count, dim, dim))
    curvature[:, i, j] = curvature[:, j, i] = ahead[:, i] + ahead[:, j] - both
    # Keep the length of an axis that falls off at one end, and shorten one that does at both.
    ahead = np.where(np.isnan(ahead), -behind - WIDTH**2, ahead)
    behind = np.where(np.isnan(behind), -ahead - WIDTH**2, behind)
    curvature[:, range(dim), range(dim)] = np.where(np.isnan(ahead), 4, -ahead - behind)
    return (ahead - behind) / 2, curvature


def _from_gradients(target: Target, centres: Floats, axes: Floats) -> tuple[Floats, Floats]:
    middle = centres[:, None]
    slopes = target.slopes(np.concatenate([middle, middle + axes, middle - axes], 1)) @ axes.mT
    ahead, behind = np.split(slopes[:, 1:], 2, 1)
    return slopes[:, 0], (behind - ahead + (behind - ahead).mT) / 4
