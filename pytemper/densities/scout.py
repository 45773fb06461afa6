"""The search for modes that goes on while a chain tunes.

A point's surprise is its log density less that of the mixture of known modes. Climbs start from
surprising points: random ones, the walkers, and peaks on the lines from each mode through others
and through the middle of the box, where symmetries tend to put modes.
"""

import itertools

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities.climb import climb
from pytemper.densities.domain import Domain
from pytemper.densities.mixture import Mixture

LINE_POINTS = 48
PROBE_NUMBERS = 2**17  # coordinates in a batch of random points
PROBES_KEPT = 32  # of a batch, by each of three criteria
MOST_LINES = 3  # from each new mode


class Scout:
    """One round of the search, in `budget` evaluations. A climb may take `climb_budget`."""

    def __init__(
        self,
        domain: Domain,
        known: Mixture,
        rng: np.random.Generator,
        budget: int,
        climb_budget: int,
    ) -> None:
        self.known, self.rng, self.budget, self.climb_budget = known, rng, budget, climb_budget
        self._log_density = domain.log_density
        self.domain = Domain(self._counted, domain.walls, domain.box, domain.periods)
        self.points, self.values = np.zeros((0, len(domain.periods))), np.zeros(0)
        self.leads: list[tuple[Floats, float]] = []  # points to climb from first

    def _counted(self, points: Floats) -> Floats:
        self.budget -= len(points)
        return self._log_density(points)

    def consider(self, points: Floats, values: Floats) -> None:
        """Add points, with their log densities, to those that a climb may start from."""
        finite = np.isfinite(values)
        self.points = np.concatenate([self.points, points[finite]])
        self.values = np.concatenate([self.values, values[finite]])

    def probe(self, count: int) -> None:
        """Evaluate random points, and keep the most surprising, the highest and a few others."""
        size = PROBE_NUMBERS // len(self.domain.periods)
        for done in range(0, count, size):
            points = self.domain.random_points(self.rng, min(size, count - done))
            values = self.domain.log_density(points)
            surprise = values - self.known.log_density(points, self.domain.periods)
            kept = np.union1d(
                np.argsort(surprise)[-PROBES_KEPT:], np.argsort(values)[-PROBES_KEPT:]
            )
            kept = np.union1d(kept, np.arange(min(PROBES_KEPT, len(points))))
            self.consider(points[kept], values[kept])

    def search(self, most: int) -> Mixture:
        """The new modes, up to `most`. It gives up after some climbs that find none."""
        before, patience = len(self.known), 3
        self._unused = np.ones(len(self.values), bool)
        for turn in itertools.count():
            fresh: object = self.budget >= self.climb_budget // 4 and patience > 0
            fresh = fresh and len(self.known) - before < most and (self.leads or self._unused.any())
            if len(self.known) and not fresh:
                break
            x, value = self.leads.pop() if self.leads else self._choose(turn)
            mode = climb(self.domain, x, value, min(self.climb_budget, self.budget), self.known)
            patience += 2 if len(mode) else -1
            landmarks = [*self.known.heaviest(MOST_LINES).means, self.domain.box.mean(0)]
            for other in landmarks if len(mode) else ():
                self._scan(mode.means[0], other)
            self.known += mode
        return self.known.take(slice(before, None))

    def _choose(self, turn: int) -> tuple[Floats, float]:
        """In turn: the most surprising point for its depth, the highest surprising one, any."""
        scores = self.rng.random(len(self.values))
        if not len(self.known):
            scores = self.values
        elif turn % 3 < 2:
            surprise = self.values - self.known.log_density(self.points, self.domain.periods)
            depth = np.abs(self.known.heights.max() - self.values) + 10
            notable = self._unused & (surprise > 1 + 1e-3 * depth)
            if notable.any():
                scores = np.where(notable, self.values if turn % 3 else surprise / depth, -np.inf)
        best = int(np.where(self._unused, scores, -np.inf).argmax())
        self._unused[best] = False
        return self.points[best], self.values[best]

    def _scan(self, a: Floats, b: Floats) -> None:
        """Follow up any new peak on the line from the mode a through b."""
        if self.budget < LINE_POINTS or not (moving := a != b).any():
            return
        crossings = np.sort((self.domain.box - a)[:, moving] / (b - a)[moving], 0)
        first, last = max(crossings[0].max(), -3), min(crossings[1].min(), 4)
        along = np.linspace(min(first, 0), max(last, 1), LINE_POINTS)
        points = np.clip(a + np.outer(along, b - a), *self.domain.walls)
        values = self.domain.log_density(points)
        peaks = (values > np.append(-np.inf, values[:-1])) & (
            values > np.append(values[1:], -np.inf)
        )
        peaks &= np.abs(along) > along[1] - along[0]
        if len(self.known):
            peaks &= self.known.distances(points, self.domain.periods).min(0) > 1
        order = np.argsort(values[peaks])[-2:]
        self.leads += zip(points[peaks][order], values[peaks][order], strict=True)
