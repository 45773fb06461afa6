"""Local ascent by Newton's method on finite differences, which also measures a mode's shape.

Differences are taken in a frame that each step whitens further, so correlations and scales that
differ by many powers of ten cost only a few more steps.
"""

import math

import numpy as np

from pytemper.core.arrays import Array, Floats
from pytemper.densities.domain import Domain
from pytemper.densities.mixture import Mixture, lower_root

STRIDES = 2.0 ** np.arange(-7, 3)  # multiples of the Newton step that are tried
WIDEST, NARROWEST = 0.5, 1e-5  # the stencil, in standard deviations
MOST_STEPS, MOST_STALLS = 60, 6
STENCIL_NUMBERS = 2**18  # coordinates of its points that are in memory at once


class _Climb:
    """The columns of `frame` are the axes. Unless `full`, cross derivatives are ignored."""

    def __init__(self, domain: Domain, x: Floats, value: float, frame: Floats, full: bool) -> None:
        self.domain, self.x, self.value, self.frame, self.full = domain, x, value, frame, full
        self.slope: Floats = np.zeros(len(x))
        self.pairs = np.triu_indices(len(x) if full else 0, 1)
        # Each point of the stencil is the sum of two of: no step, each axis, minus each axis.
        singles = np.arange(2 * len(x) + 1)
        self.stencil = np.hstack([[singles, 0 * singles], np.add(self.pairs, 1)])
        self.cost = self.stencil.shape[1] + 3 * len(STRIDES)
        self.before = x

    def _quadratic(self, width: float) -> tuple[Floats, Floats] | None:
        """The gradient and minus the Hessian, in the frame; None at the edge of the support."""
        dim, (low, high) = len(self.x), self.domain.walls
        axes = width * self.frame.T
        steps, size = np.vstack([np.zeros(dim), axes, -axes]), STENCIL_NUMBERS // dim
        blocks = [self.stencil[:, i : i + size] for i in range(0, self.stencil.shape[1], size)]
        reach = np.max([np.abs(steps[a] + steps[b]).max(0) for a, b in blocks], 0) * 1.001
        if (2 * reach > high - low).any():
            return None
        centre = np.clip(self.x, low + reach, high - reach)
        values = np.concatenate(
            [self.domain.log_density(centre + (steps[a] + steps[b])) for a, b in blocks]
        )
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
        self.slope = np.asarray(np.linalg.solve(self.frame.T, gradient), float)
        sizes, axes = (
            np.linalg.eigh(curvature) if self.full else (np.diag(curvature), np.eye(len(self.x)))
        )
        self.frame = self.frame @ axes
        # No axis grows by more than 30 times in a step, nor much beyond the box.
        in_box = 12 * np.square(self.frame / self.domain.extent[:, None]).sum(0)
        sizes = np.maximum(np.abs(sizes), np.maximum(in_box, 1e-3))
        self.frame = self.frame / np.sqrt(sizes)
        newton = self.frame @ (self.frame.T @ self.slope)
        moves = [newton]
        if (free := ~self.pressed).any() and not free.all():
            moves.append(self._along_walls(free))
        if not self.full:
            moves.append(newton + self.x - self.before)
        tries = np.clip(
            self.x + np.concatenate([np.outer(STRIDES, move) for move in moves]), *self.domain.walls
        )
        values = self.domain.log_density(tries)
        gain = max(values.max() - self.value, 0)
        self.before = self.x
        if gain > 0:
            self.x, self.value = tries[values.argmax()], values.max()
        return gain, np.abs(np.log(sizes)).max()

    @property
    def pressed(self) -> Array:
        """Which coordinates are at a bound, with the density rising beyond it."""
        low, high = self.domain.walls
        return ((self.x <= low) & (self.slope < 0)) | ((self.x >= high) & (self.slope > 0))

    def _along_walls(self, free: Array) -> Floats:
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
    domain: Domain, x: Floats, value: float, budget: int, known: Mixture, polish: bool = False
) -> Mixture:
    """The mode above x, in at most `budget` evaluations; empty if that is one of those `known`.

    A mode's shape is that which a stencil half a standard deviation wide sees. If `polish`, ever
    narrower ones then find its top to nearly all digits.
    """
    dim = len(x)
    full = 2 * (dim * (dim + 3) // 2 + 3 * len(STRIDES)) < budget
    state = _Climb(domain, x.copy(), value, np.diag(domain.extent / 50), full)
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
            near = known.distances(state.x[None], domain.periods)[:, 0] < 0.5
            if (near & (known.heights > state.value - 0.5)).any():
                return Mixture.empty(dim)
        # On a cusp or a plateau the frame never converges.
        stalls = stalls + 1 if gain < 0.02 * width * width + 1e-15 * abs(state.value) else 0
        if stalls and (change < 0.5 or stalls > MOST_STALLS or shape is not None):
            shape = state.shape() if shape is None else shape
            width /= 12
            if not polish or width < NARROWEST:
                break
    shape = state.shape() if shape is None else shape
    return Mixture(np.array([state.value]), state.x[None], shape[None])
