"""Invertible maps that each take a sample a step closer to a standard normal one.

`forward` gives the images of [point, coordinate] and the log of the Jacobian's determinant.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit, gammaincinv, ndtr

from pytemper.core.arrays import Array, Floats, Ints
from pytemper.densities.numerics import spread, squared_norms
from pytemper.densities.variational.records import Record


class Layer(Protocol):
    def forward(self, x: Floats) -> tuple[Floats, Floats | float]: ...

    def inverse(self, z: Floats) -> Floats: ...


@dataclass
class Affine(Record):
    """x = mean + z @ root, and z = (x - mean) @ whitener."""

    mean: Floats
    root: Floats
    whitener: Floats
    log_det: float  # of the whitener

    @staticmethod
    def fit(x: Floats, shrinkage: float) -> "Affine":
        """Whiten a sample, whose correlations are first multiplied by 1 - shrinkage."""
        return Affine.fits(x, shrinkage)[0]

    @staticmethod
    def robust(x: Floats, shrinkage: float) -> "Affine":
        """Whiten with little weight on far points, as in fitting a multivariate Cauchy."""
        layer = Affine.fit(x, shrinkage)
        for _ in range(3):
            radii = squared_norms(layer.forward(x)[0])
            weights = 1 / (radii + np.median(radii) / x.shape[1] + 1e-300)
            mean = weights @ x / weights.sum()
            pulled = (x - mean) * np.sqrt(weights / weights.mean())[:, None]
            layer = Affine.fit(mean + pulled - pulled.mean(0), shrinkage)
        return layer

    @staticmethod
    def fits(x: Floats, *shrinkages: float) -> list["Affine"]:
        mean, scale = x.mean(0), spread(x)
        unit = (x - mean) / scale
        correlation = unit.T @ unit / len(x)
        np.fill_diagonal(correlation, 1)
        variances, axes = np.linalg.eigh(correlation)
        layers = []
        for shrinkage in shrinkages:
            widths = np.sqrt(np.maximum(variances * (1 - shrinkage) + shrinkage, 1e-14))
            # The symmetric root keeps each image close to its own coordinate.
            root, whitener = (axes * widths) @ axes.T, (axes / widths) @ axes.T
            log_det = -float(np.log(widths).sum() + np.log(scale).sum())
            layers.append(Affine(mean, root * scale, whitener / scale[:, None], log_det))
        return layers

    def scaled(self, factor: float) -> "Affine":
        log_det = self.log_det - len(self.mean) * float(np.log(factor))
        return Affine(self.mean, self.root * factor, self.whitener / factor, log_det)

    def forward(self, x: Floats) -> tuple[Floats, float]:
        return (x - self.mean) @ self.whitener, self.log_det

    def inverse(self, z: Floats) -> Floats:
        return self.mean + z @ self.root


@dataclass
class Unbound(Record):
    """The logit of some coordinates, or the logarithm of those with one finite bound."""

    columns: Ints
    low: Floats
    high: Floats

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        part, has_low, has_high = x[:, self.columns], self.low > -np.inf, self.high < np.inf
        above = np.log(np.where(has_low, part - self.low, 1))
        below = np.log(np.where(has_high, self.high - part, 1))
        z = x.copy()
        z[:, self.columns] = above - below
        log_widths = np.log((self.high - self.low)[has_low & has_high]).sum()
        return z, log_widths - (above + below).sum(1)

    def inverse(self, z: Floats) -> Floats:
        part, x = z[:, self.columns], z.copy()
        between = self.low + (self.high - self.low) * expit(part)
        from_high = np.where(self.low > -np.inf, between, self.high - np.exp(-part))
        x[:, self.columns] = np.where(self.high < np.inf, from_high, self.low + np.exp(part))
        return x


@dataclass
class Marginal(Record):
    """A rising, piecewise linear map of some coordinates, from `knots` to `images`.

    Past the last knots it grows as a logarithm. That gives tails heavier than exponential
    where the sample was too small to show them.
    """

    columns: Ints
    knots: Floats  # [column, knot]
    images: Floats  # [knot]

    @staticmethod
    def through_quantiles(x: Floats, levels: Floats, images: Floats) -> "Marginal":
        knots = np.sort(x.T)[:, (levels * len(x)).astype(int)]
        gaps = 1e-3 * spread(x) + 1e-12 * np.abs(knots).max(1)  # to part any ties
        knots += gaps[:, None] * np.linspace(-1, 1, len(levels))
        return Marginal(np.arange(x.shape[1]), knots, images)

    @staticmethod
    def fit(x: Floats, effective: float) -> "Marginal":
        """Match normal quantiles in the coordinates where that gains more than chance would."""
        images = normal_knots(effective)
        every = Marginal.through_quantiles(x, ndtr(images), images)
        z, log_slopes = every.elementwise(x)
        gains = (log_slopes - z * z / 2).mean(0) + np.log(spread(x)) + 0.5
        columns = np.flatnonzero(gains > len(images) / effective + 0.003)
        return Marginal(columns, every.knots[columns], images)

    def elementwise(self, x: Floats) -> tuple[Floats, Floats]:
        pieces = np.zeros(x.shape, np.int8)
        for knot in self.knots.T[1:-1]:
            pieces += (x > knot).view(np.int8)
        at = pieces + np.arange(x.shape[1]) * (len(self.images) - 1)
        slopes = np.diff(self.images) / np.diff(self.knots)
        z = self.images.take(pieces) + slopes.take(at) * (x - self.knots[:, :-1].take(at))
        log_slopes = np.log(slopes).take(at)
        tails, edge, reach = self._tails(z)
        damping = np.log1p((z[tails] - edge) / reach)
        z[tails] = edge + reach * damping
        log_slopes[tails] -= damping
        return z, log_slopes

    def _tails(self, z: Floats) -> tuple[Array, Floats, Floats]:
        """Which images are past an end; that end; and the signed scale of the logarithm."""
        first, last = self.images[0], self.images[-1]
        tails = (z < first) | (z > last)
        upper = z[tails] > last
        return tails, np.where(upper, last, first), np.where(upper, 0.4, -0.4) * (last - first)

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        z = x.copy()
        z[:, self.columns], log_slopes = self.elementwise(x.take(self.columns, 1))
        return z, log_slopes.sum(1)

    def inverse(self, z: Floats) -> Floats:
        part, x = z.take(self.columns, 1), z.copy()
        tails, edge, reach = self._tails(part)
        part[tails] = edge + reach * np.expm1((part[tails] - edge) / reach)
        pieces = np.zeros(part.shape, np.int8)
        for image in self.images[1:-1]:
            pieces += (part > image).view(np.int8)
        at = pieces + np.arange(part.shape[1]) * (len(self.images) - 1)
        runs = (np.diff(self.knots) / np.diff(self.images)).take(at)
        x[:, self.columns] = self.knots[:, :-1].take(at) + runs * (part - self.images.take(pieces))
        return x


def normal_knots(effective: float) -> Floats:
    """Evenly spaced normal scores: more of them, and further out, for a larger sample."""
    reach = float(np.clip(0.3 * np.log(effective) + 0.2, 1.2, 3))
    count = int(np.clip(1.2 * effective ** (1 / 3), 4, 32))
    return np.linspace(-reach, reach, count, dtype=np.float64)


@dataclass
class Radial(Record):
    """Maps the log radius to that of a normal vector, which suits shells and heavy tails."""

    log_radius: Marginal

    @staticmethod
    def fit(x: Floats, effective: float) -> "Radial":
        levels = ndtr(normal_knots(effective))
        images = np.log(2 * gammaincinv(x.shape[1] / 2, levels)) / 2
        return Radial(Marginal.through_quantiles(_log_radii(x), levels, images))

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        before = _log_radii(x)
        after, log_slopes = self.log_radius.elementwise(before)
        return x * np.exp(after - before), (log_slopes + x.shape[1] * (after - before))[:, 0]

    def inverse(self, z: Floats) -> Floats:
        after = _log_radii(z)
        return z * np.exp(self.log_radius.inverse(after) - after)


def _log_radii(x: Floats) -> Floats:
    return np.log(squared_norms(x) + 1e-300)[:, None] / 2
