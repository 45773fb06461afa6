"""Where a search begins: the prior if it can be drawn from, or else widely dispersed points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pytemper.core.arrays import Array, Floats
from pytemper.densities.numerics import HUGE
from pytemper.densities.variational.prior import LearnedPrior
from pytemper.densities.variational.target import Target

REACH = 50.0  # of Cauchy draws, in scales: much further out, users' functions tend to overflow


@dataclass(frozen=True)
class Origin:
    """A normalised density, from which annealing leads to the target.

    It is, in order of preference: the prior; the prior as learned by sampling it, when only its
    log density is known; uniform between finite bounds and Cauchy about the start elsewhere.
    """

    target: Target
    learned: LearnedPrior | None

    @cached_property
    def _log_prior_integral(self) -> float | None:
        return self.learned.log_integral if self.learned else self.target.log_prior_integral

    @cached_property
    def _cauchy(self) -> tuple[Array, Floats, Floats, Floats]:
        """The coordinates that lack a bound, their centres and scales, and their ends as angles."""
        support, start = self.target.support, self.target.start
        at = np.flatnonzero(support.high - support.low == np.inf)
        centre = np.zeros(len(at)) if start is None else start[at]
        scale = np.maximum(np.abs(centre), 1)
        ends = (np.array([support.low[at], support.high[at]]) - centre) / scale
        return at, centre, scale, np.arctan(ends.clip(-REACH, REACH))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Draws that follow the origin once weighted by `log_corrections`."""
        if self.target.draw_prior is not None:
            return self.target.draw_prior(rng, count)
        if self.learned is not None:
            return self.learned.reference.draw(rng, count)
        support, (at, centre, scale, (first, last)) = self.target.support, self._cauchy
        uniform = rng.random((count, support.dim))
        x = support.low + uniform * (support.high - support.low)
        x[:, at] = centre + scale * np.tan(first + uniform[:, at] * (last - first))
        return x

    def log_corrections(self, x: Floats, log_origin: Floats) -> Floats:
        if self.learned is None:
            return np.zeros(len(x))
        return log_origin - self.learned.reference.log_density(x).clip(min=-HUGE)

    def evaluate(self, x: Floats) -> tuple[Floats, Floats]:
        """The origin's log density, and the log of the target's ratio to it."""
        log_prior, log_likelihood = self.target.evaluate(x)
        if (log_integral := self._log_prior_integral) is not None:
            return log_prior - log_integral, log_likelihood + log_integral
        support, (at, centre, scale, (first, last)) = self.target.support, self._cauchy
        cauchy = (1 + np.square((x[:, at] - centre) / scale)) * scale * (last - first)
        log_volume = np.log(np.delete(support.high - support.low, at)).sum()
        log_origin = -log_volume - np.log(cauchy).sum(1)
        return log_origin, np.fmax(log_prior + log_likelihood - log_origin, -np.inf)
