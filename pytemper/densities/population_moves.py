"""Metropolis proposals that take their shape from other walkers, the guides."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pytemper.core.arrays import Floats, Ints

# A step of one coordinate, or of all, along the difference of two guides (ter Braak, 2006); a
# Crank-Nicolson step that keeps a fitted normal or Student density (Cotter et al., 2013); or, for
# heavy tails, a scaling of the distance from the guides' median.
COORDINATE, DIFFERENCE, NORMAL, STUDENT, SCALING = range(5)
# For each kind, the sizes of step. A whole difference hops between modes of equal shape.
SIZES = np.array(
    [
        [1, 1, 0.3, 0.08, 0.015, 0.002],
        [1, 1.7, 0.6, 0.15, 0.03, 0.003],
        [1, 0.75, 0.5, 0.3, 0.12, 0.03],
        [1, 0.75, 0.5, 0.3, 0.12, 0.03],
        [2, 1, 0.5, 0.2, 0.08, 0.02],
    ]
)
FREEDOM = 3  # of the Student density
EVEN_SHARE = 0.25  # of choices are made evenly, whatever has gained most
MEMORY = 0.7  # the weight of a kind's earlier sweeps beside its latest
GOLDEN = 0.6180339887498949


def _shares(gains: Floats) -> Floats:
    odds = np.square(gains / (gains.max() or 1)) + 1e-9
    return (1 - EVEN_SHARE) * odds / odds.sum() + EVEN_SHARE / len(odds)


def _chosen(shares: Floats, uniforms: Floats | float) -> Ints:
    return np.asarray(np.searchsorted(np.cumsum(shares[:-1]), uniforms))


@dataclass
class Menu:
    """How far each kind and size of step has lately moved the pilot's walkers."""

    scores: Floats  # [(tries, distance), kind, size]

    @classmethod
    def even(cls) -> "Menu":
        return cls(np.ones((2, *SIZES.shape)))

    @property
    def _gains(self) -> Floats:
        return self.scores[1] / (self.scores[0] + 1)

    def kind(self, sweep: int) -> int:
        """Every walker makes this kind of step. The kinds take turns, in proportion to gain."""
        gains = np.array([(_shares(row) * row).sum() for row in self._gains])
        return int(_chosen(_shares(gains), sweep * GOLDEN % 1))

    def sizes(self, kind: int, rng: np.random.Generator, count: int) -> Ints:
        return _chosen(_shares(self._gains[kind]), rng.random(count))

    def credit(self, kind: int, sizes: Ints, distances: Floats) -> None:
        found = [np.bincount(sizes, each, SIZES.shape[1]) for each in (None, distances)]
        self.scores[:, kind] = MEMORY * self.scores[:, kind] + found


def distances(before: Floats, after: Floats) -> Floats:
    """The squares of [walker, column] changes, in units of each column's spread and up to 2."""
    spread = np.median(np.abs(before[:128] - before[::-1][:128]), 0) + 1e-300
    return np.square(np.minimum(np.abs(after - before), 2 * spread) / spread)


@dataclass
class Guides:
    points: Floats

    @cached_property
    def _fit(self) -> tuple[Floats, Floats, Floats]:
        """The mean, and matrices that turn standard normal rows into deviations and back."""
        count, dim = self.points.shape
        mean = self.points.mean(0)
        spread = self.points.std(0) + np.spacing(np.abs(mean)) + 1e-150
        scaled = (self.points - mean) / spread
        ridge = 1e-12 if count > 2 * dim else dim / count
        lower = np.linalg.cholesky(scaled.T @ scaled / count + ridge * np.eye(dim))
        return mean, lower.T * spread, np.linalg.inv(lower).T / spread[:, None]

    @cached_property
    def _median(self) -> Floats:
        return np.asarray(np.median(self.points, 0))

    def around(
        self, centre: Floats, scale: float, count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Draws of a normal density with the guides' shape times `scale`, and its logs there."""
        root, noise = scale * self._fit[1], rng.standard_normal((count, len(centre)))
        log_volume = np.log(np.diag(root) * math.sqrt(2 * math.pi)).sum()
        return centre + noise @ root, -np.square(noise).sum(1) / 2 - log_volume

    def propose(
        self, kind: int, sizes: Ints, x: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """New points, and the log of each one's Hastings factor."""
        (count, dim), size = x.shape, SIZES[kind, sizes]
        if kind in (NORMAL, STUDENT):
            return self._crank_nicolson(x, size, kind == STUDENT, rng)
        if kind == SCALING:
            logs = size * rng.standard_normal(count)
            return self._median + np.exp(logs)[:, None] * (x - self._median), dim * logs
        first, second = rng.integers(len(self.points), size=(2, count))
        # All but whole differences are jittered, so that steps are not confined to a lattice.
        size = np.where(sizes, size * rng.uniform(0.5, 1.5, count), 1)
        if kind == DIFFERENCE:
            size[sizes > 0] /= math.sqrt(dim)
            steps = self.points.take(first, 0) - self.points.take(second, 0)
            return x + size[:, None] * steps, np.zeros(count)
        axes, new = rng.integers(dim, size=count), x.copy()
        new[np.arange(count), axes] += size * (self.points[first, axes] - self.points[second, axes])
        return new, np.zeros(count)

    def _crank_nicolson(
        self, x: Floats, size: Floats, heavy: bool, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """A Student density is a normal one whose scale is drawn afresh for each step."""
        mean, root, whitener = self._fit
        old, noise, freedom = (x - mean) @ whitener, size, FREEDOM + x.shape[1]
        before = np.einsum("ij,ij->i", old, old)
        if heavy:
            noise = size * np.sqrt((FREEDOM + before) / rng.chisquare(freedom, len(x)))
        new = np.sqrt(1 - size * size)[:, None] * old
        new += noise[:, None] * rng.standard_normal(x.shape)
        after = np.einsum("ij,ij->i", new, new)
        rise = freedom * np.log((FREEDOM + after) / (FREEDOM + before)) if heavy else after - before
        return mean + new @ root, rise / 2
