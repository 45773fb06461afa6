"""Local ascent by Newton's method on finite differences, which also measures a mode's shape.

Differences are taken in a frame that each step whitens further, so correlations and scales that
differ by many powers of ten cost only a few more steps.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pytemper.models.density.mixture import Mixture, lower_root
from pytemper.models.density.targets import Floats

STRIDES = 2.0 ** np.arange(-7, 3)
WIDEST, NARROWEST = 0.5, 1e-5  # the stencil, in standard deviations
MOST_STEPS, MOST_STALLS = 60, 6


@dataclass(frozen=True)
class Ground:
    """A log density, and where it lives."""

    height: Callable[[Floats], Floats]  # of [point, coordinate]; wraps periodic ones in place
    walls: Floats  # [(low, high), coordinate]; infinite for periodic coordinates
    box: Floats  # finite: the bounds, or where the density or its prior has fallen away
    periods: Floats

    def random_points(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.uniform(self.box[0], self.box[1], (count, len(self.periods)))

    @property
    def extent(self) -> Floats:
        return self.box[1] - self.box[0]


class _Climb:
    def __init__(self, ground: Ground, x: Floats, value: float, frame: Floats, full: bool) -> None:
        self.ground, self.x, self.value, self.frame, self.full = ground, x, value, frame, full
        self.slope: Floats = np.zeros(len(x))
        self.pairs = np.triu_indices(len(x) if full else 0, 1)
        unit = np.eye(len(x))
        both = unit[self.pairs[0]] + unit[self.pairs[1]]
        self.stencil = np.concatenate([0 * unit[:1], unit, -unit, both])
        self.cost = len(self.stencil) + 3 * len(STRIDES)
        self.before = x

    def _quadratic(self, width: float) -> tuple[Floats, Floats] | None:
        """The gradient at x and minus the Hessian, in the frame; None if the stencil falls off."""
        dim, (low, high) = len(self.x), self.ground.walls
        steps = self.stencil @ (width * self.frame.T)
        reach = np.abs(steps).max(0) * 1.001
        if (2 * reach > high - low).any():
            return None
        centre = np.clip(self.x, low + reach, high - reach)
        values = self.ground.height(centre + steps)
        if not np.isfinite(values).all():
            return None
        ahead, behind, both = np.split(values[1:] - values[0], [dim, 2 * dim])
        curvature = np.diag(-(ahead + behind))
        i, j = self.pairs
        curvature[i, j] = curvature[j, i] = ahead[i] + ahead[j] - both
        curvature /= width * width
        gradient = (ahead - behind) / (2 * width)
        return gradient - curvature @ np.linalg.solve(self.frame, self.x - centre), curvature

    def step(self, width: float) -> tuple[float, float] | None:
        """Move uphill and whiten the frame; return the gain, and how much the frame changed."""
        found = self._quadratic(width)
        if found is None:
            return None
        gradient, curvature = found
        self.slope = np.linalg.solve(self.frame.T, gradient)
        sizes, axes = (
            np.linalg.eigh(curvature) if self.full else (np.diag(curvature), np.eye(len(self.x)))
        )
        self.frame = self.frame @ axes
        # No axis grows by more than 30 times in a step, nor much beyond the box.
        in_box = 12 * np.square(self.frame / self.ground.extent[:, None]).sum(0)
        sizes = np.maximum(np.abs(sizes), np.maximum(in_box, 1e-3))
        self.frame = self.frame / np.sqrt(sizes)
        newton = self.frame @ (self.frame.T @ self.slope)
        moves = [newton]
        if (free := ~self.pressed).any() and not free.all():
            moves.append(self._along_walls(free))
        if not self.full:
            moves.append(newton + self.x - self.before)
        tries = np.clip(
            self.x + np.concatenate([np.outer(STRIDES, move) for move in moves]), *self.ground.walls
        )
        values = self.ground.height(tries)
        gain = max(values.max() - self.value, 0)
        self.before = self.x
        if gain > 0:
            self.x, self.value = tries[values.argmax()], values.max()
        return gain, np.abs(np.log(sizes)).max()

    @property
    def pressed(self) -> Floats:
        """Which coordinates are at a bound, with the density rising beyond it."""
        low, high = self.ground.walls
        return ((self.x <= low) & (self.slope < 0)) | ((self.x >= high) & (self.slope > 0))

    def _along_walls(self, free: Floats) -> Floats:
        """The Newton step with the other coordinates held."""
        held = np.linalg.qr(self.frame[~free].T)[0]
        step = self.frame.T @ (self.slope * free)
        return self.frame @ (step - held @ (held.T @ step))

    def shape(self) -> Floats:
        """A root of the covariance. Against a bound, the slope sets the width."""
        walls = np.diag(self.slope * self.pressed) @ self.frame
        inner = np.linalg.qr(np.concatenate([np.eye(len(self.x)), walls]), "r")
        return lower_root(self.frame @ np.linalg.inv(inner))


def climb(
    ground: Ground, x: Floats, value: float, budget: int, known: Mixture, polish: bool = False
) -> Mixture:
    """The mode above x, in at most `budget` evaluations; empty if that is one of those `known`.

    A mode's shape is that which a stencil half a standard deviation wide sees. If `polish`, ever
    narrower ones then find its top to nearly all digits.
    """
    dim = len(x)
    full = 2 * (dim * (dim + 3) // 2 + 3 * len(STRIDES)) < budget
    state = _Climb(ground, x.copy(), value, np.diag(ground.extent / 50), full)
    width, shape, stalls = WIDEST, None, 0
    for _ in range(min(MOST_STEPS if full else 10 * MOST_STEPS, budget // state.cost)):
        # Rounding errors grow with the value, so far from the top the stencil must be wider.
        outcome = state.step(
            max(width, min(1e-6 * math.sqrt(abs(state.value)), 1e6) * (shape is None))
        )
        if outcome is None:
            state.frame = state.frame / 6
            continue
        gain, change = outcome
        if len(known) and not polish:
            near = known.distances(state.x[None], ground.periods)[:, 0] < 0.5
            if (near & (known.heights > state.value - 0.5)).any():
                return Mixture.empty(dim)
        # On a cusp or a plateau the frame never comes to rest.
        stalls = stalls + 1 if gain < 0.02 * width * width + 1e-15 * abs(state.value) else 0
        if stalls and (change < 0.5 or stalls > MOST_STALLS or shape is not None):
            shape = state.shape() if shape is None else shape
            width /= 12
            if not polish or width < NARROWEST:
                break
    shape = state.shape() if shape is None else shape
    return Mixture(np.array([state.value]), state.x[None], shape[None])
