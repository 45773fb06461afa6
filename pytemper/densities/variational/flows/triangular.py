"""A sparse triangular (autoregressive) map, which straightens ridges, funnels and hierarchies.

Each coordinate is taken to be normal given a few earlier ones, its parents. Its mean and its log
standard deviation are additive in them, and are fitted by weighted least squares. The mean also
has terms in proportion to the variance, as it does when data pull a coordinate from its prior.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pytemper.core.arrays import Array, Floats, Ints
from pytemper.densities.numerics import spread, squared_norms
from pytemper.densities.variational.records import Record

MOST_PARENTS = 4
TERMS = 3  # for each parent, in the mean and in the log scale
REACH = 15.0  # standard deviations, past which a parent has no further effect
LOG_SCALES = (-25.0, 8.0)
MOST_VARIANCE = 3.0  # at which the pull saturates
SIGNIFICANT = 16.0  # the squared z-score that a term needs
TRIAL_POINTS = 1000  # on which orders of the coordinates are compared


def _terms(x: Floats) -> Floats:
    """[(mean, log scale), coordinate, term, point], from [coordinate, point]."""
    terms = np.empty((2, len(x), TERMS, x.shape[1]))
    terms[0, :, 0] = x
    terms[1, :, 0] = near = np.minimum(np.maximum(x, -REACH), REACH)
    terms[0, :, 1] = square = near * near
    terms[1, :, 1] = hyperbola = np.sqrt(1 + square)
    terms[:, :, 2] = near / hyperbola
    return terms


@dataclass
class Triangular(Record):
    mean: Floats  # with `scale`, standardises the input
    scale: Floats
    intercepts: Floats  # [(mean, log scale, pull), coordinate]
    coefficients: Floats  # [(mean, log scale, pull), coordinate, (parent, term)]
    order: Ints  # parents come first
    depths: Ints  # one more than that of a coordinate's deepest parent

    @cached_property
    def _generations(self) -> list[tuple[Ints, Ints, Floats]]:
        """By depth: the coordinates, all their parents, and the coefficients between the two."""
        by_depth = (np.flatnonzero(self.depths == depth) for depth in np.unique(self.depths))
        return [self._block(rows) for rows in by_depth]

    @cached_property
    def _whole(self) -> tuple[Ints, Ints, Floats]:
        return self._block(np.arange(len(self.mean)))

    def _block(self, rows: Ints) -> tuple[Ints, Ints, Floats]:
        block = self.coefficients[:, rows].reshape(3, len(rows), -1, TERMS)
        parents = np.flatnonzero(block.any((0, 1, 3)))
        return rows, parents, block[:, :, parents].reshape(3, len(rows), TERMS * len(parents))

    def _laws(
        self, x: Floats, rows: Ints, parents: Ints, block: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The conditional means, scales and log scales of some coordinates."""
        laws = self.intercepts[:, rows, None]
        if len(parents):
            laws = laws + block @ _terms(x[parents]).reshape(2, -1, x.shape[1])[[0, 1, 0]]
        log_scale = np.minimum(np.maximum(laws[1], LOG_SCALES[0]), LOG_SCALES[1])
        scale = np.exp(log_scale)
        return laws[0] + laws[2] * np.minimum(scale * scale, MOST_VARIANCE), scale, log_scale

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        unit = ((x - self.mean) / self.scale).T
        shift, scale, log_scale = self._laws(unit, *self._whole)
        z = (unit - shift) / scale
        return np.ascontiguousarray(z.T), np.zeros(len(x)) - log_scale.sum(0) - np.log(
            self.scale
        ).sum()

    def inverse(self, z: Floats) -> Floats:
        unit = z.T.copy()
        for rows, parents, block in self._generations:
            shift, scale, _ = self._laws(unit, rows, parents, block)
            unit[rows] = shift + unit[rows] * scale
        return self.mean + np.ascontiguousarray(unit.T) * self.scale

    @property
    def descendants(self) -> Ints:
        """How many coordinates depend on each, directly or through others."""
        dim = len(self.mean)
        ancestors: Array = np.asarray(self.coefficients.reshape(3, dim, dim, TERMS).any((0, 3)))
        for child in self.order:
            ancestors[child] |= ancestors[ancestors[child]].any(0)
        return ancestors.sum(0)

    @staticmethod
    def fit(x: Floats, effective: float, order: Ints | None = None) -> "Triangular":
        """Unless told, in the best of three orders: as given, reversed, or influential first."""
        if order is None:
            trial = _Regressions(x[:: 1 + len(x) // TRIAL_POINTS], effective)
            given = np.arange(x.shape[1])
            orders = {tuple(one): one for one in (given, given[::-1], trial.by_influence())}
            order = min(orders.values(), key=lambda one: trial.fit(one)[1])
        return _Regressions(x, effective).fit(order)[0]


class _Regressions:
    """The regressions of one sample's coordinates on each other."""

    def __init__(self, x: Floats, effective: float) -> None:
        self.count, self.dim = x.shape
        self.mean, self.scale = x.mean(0), spread(x)
        self.x = np.ascontiguousarray(((x - self.mean) / self.scale).T)
        self.terms = _terms(self.x)
        self.bases = [self._orthonormal(terms) for terms in self.terms]
        self.inflation = max(self.count / effective, 1)
        # A parent must gain this many nats a point: about three times what chance gives.
        self.price = 3 * TERMS / min(effective, self.count) + 0.002

    def _orthonormal(self, terms: Floats) -> Floats:
        centred = terms - terms.mean(2, keepdims=True)
        sizes, axes = np.linalg.eigh(centred @ centred.swapaxes(1, 2))
        bases = (axes / np.sqrt(np.abs(sizes) + 1e-9 * self.count)[:, None]).swapaxes(1, 2)
        return (bases @ centred).reshape(-1, self.count).astype(np.float32)

    def _explained(self, which: int, values: Floats) -> Floats:
        """[parent, ...]: the share of the variance of `values` that each parent explains."""
        centred = values - values.sum(0) / self.count
        unit = centred / np.sqrt(squared_norms(centred.T) + 1e-300)
        shares = np.square(self.bases[which] @ unit.astype(np.float32))
        return shares.reshape(self.dim, TERMS, *values.shape[1:]).sum(1)

    def by_influence(self) -> Ints:
        """First the coordinates that set the scale of others, or that many others follow."""
        precision = np.linalg.inv(self.x @ self.x.T / self.count + 1e-6 * np.eye(self.dim))
        root = np.sqrt(np.abs(np.diag(precision)))
        residuals = self.x.T @ (precision / root)
        effects = self._explained(1, np.log(np.abs(residuals) + 0.02))
        effects += self._explained(0, residuals) + np.square(precision / root / root[:, None])
        np.fill_diagonal(effects, 0)
        return np.argsort(-effects.sum(1), kind="stable")

    def fit(self, order: Ints) -> tuple[Triangular, float]:
        """The map, and its penalised loss in nats a point."""
        intercepts, depths = np.zeros((3, self.dim)), np.zeros(self.dim, int)
        coefficients, total = np.zeros((3, self.dim, self.dim, TERMS)), 0.0
        for place, child in enumerate(order):
            parents, fitted, loss = self._select(child, order[:place])
            intercepts[:, child] = fitted[:, 0]
            coefficients[:, child, parents] = fitted[:, 1:].reshape(3, -1, TERMS)
            depths[child] = 1 + depths[parents].max(initial=-1)
            total += loss
        flat = coefficients.reshape(3, self.dim, -1)
        return Triangular(self.mean, self.scale, intercepts, flat, order, depths), total

    def _select(self, child: int, earlier: Ints) -> tuple[list[int], Floats, float]:
        """Forward selection of parents, by what they explain of the residuals and their sizes."""
        parents: list[int] = []
        fitted, loss = np.zeros((3, 1)), 0.5
        z, log_scale = self.x[child], np.zeros(self.count)
        for _ in range(min(MOST_PARENTS, len(earlier))):
            scores = self._explained(0, z * np.exp(-np.maximum(log_scale, log_scale.mean())))
            scores += self._explained(1, np.log(np.abs(z) + 0.02))
            scores[parents] = -1
            best = int(earlier[scores[earlier].argmax()])
            if scores[best] < self.price:
                break
            trial, new_z, new_log_scale = self._regress(child, [*parents, best], log_scale)
            new_loss = (new_log_scale + new_z * new_z / 2).mean() + self.price * (len(parents) + 1)
            if not new_loss < loss:
                break
            parents.append(best)
            fitted, loss, z, log_scale = trial, new_loss, new_z, new_log_scale
        return parents, fitted, loss

    def _regress(
        self, child: int, parents: list[int], log_scale: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Alternate weighted least squares for the mean with scoring steps for the log scale."""
        ones = np.ones((1, self.count))
        of_mean, of_scale = (np.vstack([ones, *terms[parents]]) for terms in self.terms)
        scale_inverse = _ridge_inverse(of_scale @ of_scale.T)
        size, y = len(of_mean), self.x[child]
        straight = np.append(0, np.arange(1, size, TERMS))
        favour = np.ones(size + len(straight))
        favour[straight], favour[size:], favour[0] = 4, 3, np.inf

        def regress_mean(least: float) -> tuple[Floats, Floats]:
            variance = np.exp(2 * log_scale)
            terms = of_mean
            if least and log_scale.std() > 0.15:
                terms = np.vstack([terms, terms[straight] * np.minimum(variance, MOST_VARIANCE)])
            weighted = terms / variance
            inverse = _ridge_inverse(weighted @ terms.T)
            means = inverse @ (weighted @ y)
            means = _pruned(means, inverse, favour, least) if least else means
            return means, y - means @ terms

        for _ in range(
            1 if len(parents) > 1 else 2
        ):  # Logarithms converge from afar. 0.57 is minus their normal mean.
            sizes = np.abs(regress_mean(0)[1]) * np.exp(-log_scale)
            step = (
                np.log(sizes + 0.02 * np.sort(sizes[:99])[min(self.count, 99) // 2] + 1e-12) + 0.57
            )
            scales = scale_inverse @ (of_scale @ (log_scale + step))
            log_scale = (scales @ of_scale).clip(*LOG_SCALES)
        z = regress_mean(0)[1] * np.exp(-log_scale)
        scales += scale_inverse @ (of_scale @ np.minimum(z * z - 1, 15)) / 2
        scales = _pruned(scales, scale_inverse, favour, SIGNIFICANT * self.inflation / 2)
        log_scale = (scales @ of_scale).clip(*LOG_SCALES)
        means, residuals = regress_mean(SIGNIFICANT * self.inflation)
        pulls = np.zeros(size)
        pulls[straight[: len(means) - size]] = means[size:]
        return np.array([means[:size], scales, pulls]), residuals * np.exp(-log_scale), log_scale


def _ridge_inverse(gram: Floats) -> Floats:
    """The ridge makes any Gram matrix positive definite, by far more than rounding errors."""
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-9) + 1e-30
    return np.asarray(np.linalg.inv(gram), float)


def _pruned(coefficients: Floats, covariance: Floats, favour: Floats, least: float) -> Floats:
    """Backward elimination of the terms whose squared z-score, times their favour, is too low.

    A term that only fits noise would spoil the map beyond the sample, where it is most needed.
    """
    kept = np.ones(len(coefficients), bool)
    while True:
        scores = (coefficients**2 + 1e-300) / np.maximum(covariance.diagonal(), 1e-300)
        scores = np.where(kept, scores * favour[: len(kept)], np.inf)
        k = scores.argmin()
        if not scores[k] < least:
            return coefficients * kept
        along = covariance[k] / max(covariance[k, k], 1e-300)
        coefficients = coefficients - along * coefficients[k]
        covariance = covariance - along[:, None] * covariance[k]
        kept[k] = False
