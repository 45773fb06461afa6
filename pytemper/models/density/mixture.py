"""A mixture of normals: a chain's picture of the density, from which it draws its proposals."""

import math
from dataclasses import dataclass, fields

import numpy as np

from pytemper.models.density.targets import Floats
from pytemper.storage.tree import Tree

LOG_2PI = math.log(2 * math.pi)


def log_sum_exp(terms: Floats) -> Floats:
    """Along the first axis."""
    top = terms.max(0)
    return top + np.log(np.exp(terms - top).sum(0))


def lower_root(factor: Floats) -> Floats:
    """The lower triangular L with L L^T = F F^T, found without squaring F's condition number."""
    upper = np.linalg.qr(factor.swapaxes(-1, -2), "r")
    return (upper * np.copysign(1, np.diagonal(upper, 0, -2, -1))[..., None]).swapaxes(-1, -2)


def invert(lower: Floats) -> Floats:
    """Its transpose needs no pivoting, so badly scaled parameters lose no digits."""
    return np.linalg.inv(lower.swapaxes(-1, -2)).swapaxes(-1, -2)


def offsets(points: Floats, centre: Floats, periods: Floats) -> Floats:
    """From the centre to the points, the short way round."""
    offset = points - centre
    if periods.any():
        offset -= periods * np.rint(offset / np.where(periods > 0, periods, np.inf))
    return offset


@dataclass(frozen=True)
class Mixture:
    """Not normalised: it stands for exp(log_prob) itself."""

    heights: Floats  # [component]: the log density at its mean
    means: Floats  # [component, coordinate]
    roots: Floats  # [component, coordinate, coordinate]: lower triangular, of the covariance

    @classmethod
    def empty(cls, dim: int) -> "Mixture":
        return cls(np.zeros(0), np.zeros((0, dim)), np.zeros((0, dim, dim)))

    @classmethod
    def of_masses(cls, log_masses: Floats, means: Floats, roots: Floats) -> "Mixture":
        return cls(log_masses - cls(0 * log_masses, means, roots).log_masses, means, roots)

    @classmethod
    def restored(cls, tree: Tree) -> "Mixture":
        return cls(*(np.array(tree[field.name]) for field in fields(cls)))

    def save(self) -> Tree:
        return dict(vars(self))

    def __len__(self) -> int:
        return len(self.heights)

    def __add__(self, other: "Mixture") -> "Mixture":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Mixture(*(np.concatenate(pair) for pair in pairs))

    def take(self, which: Floats | slice | list[int]) -> "Mixture":
        return Mixture(*(values[which] for values in vars(self).values()))

    @property
    def log_masses(self) -> Floats:
        sizes = np.log(np.diagonal(self.roots, 0, 1, 2)).sum(1)
        return self.heights + sizes + self.means.shape[1] * LOG_2PI / 2

    def heaviest(self, count: int) -> "Mixture":
        return self.take(np.argsort(-self.log_masses, kind="stable")[:count].tolist())

    def distances(self, points: Floats, periods: Floats) -> Floats:
        """[component, point]: squared, in standard deviations."""
        rows = [
            np.square(whitener @ offsets(points, mean, periods).T).sum(0)
            for mean, whitener in zip(self.means, invert(self.roots), strict=True)
        ]
        return np.array(rows).reshape(len(self), len(points))

    def terms(self, points: Floats, periods: Floats) -> Floats:
        """[component, point] log densities."""
        return self.heights[:, None] - self.distances(points, periods) / 2

    def tempered(self, temperature: float, box: Floats, periods: Floats) -> "Mixture":
        """Its components to the power 1/T. As T grows, they near a normal that fills the box."""
        beta, (low, high) = 1 / temperature, box
        wall = math.sqrt(12 * max(1 - beta, 0)) / (high - low)
        whiteners = invert(self.roots) * math.sqrt(beta)
        walls = np.broadcast_to(np.diag(wall), whiteners.shape)
        stacked = np.concatenate([whiteners, walls], 1).swapaxes(1, 2)
        # Reversing the coordinates turns a root of the precision into one of the covariance.
        roots = invert(lower_root(stacked[:, ::-1])).swapaxes(1, 2)[:, ::-1, ::-1]
        pull = np.where(periods > 0, 0, (low + high) / 2 - self.means) * wall
        moved = roots @ (roots.swapaxes(1, 2) @ (pull * wall)[..., None])
        cost = np.square(whiteners @ moved).sum((1, 2))
        return Mixture(beta * self.heights - cost / 2, self.means + moved[..., 0], roots)

    def refitted(self, points: Floats, worth: float, periods: Floats, most: int) -> "Mixture":
        """By expectation-maximisation, on draws that are worth `worth` independent ones.

        The old components count as a few draws each, so that those with none keep their shape.
        The heaviest are split in two as far as there are draws to fit them with.
        """
        dim, total = points.shape[1], log_sum_exp(self.log_masses)
        fitted, affordable = self, min(most, int(worth / (10 + dim * (dim + 1) / 2)))
        for _ in range(min(affordable - len(self), len(self))):
            fitted = fitted._split()
        prior, strength = fitted, dim + 2
        for _ in range(8):
            terms = fitted.terms(points, periods)
            shares = np.exp(terms - log_sum_exp(terms)) * (worth / len(points))
            counts = shares.sum(1)
            means, roots = prior.means.copy(), prior.roots.copy()
            for k, whitener in enumerate(invert(prior.roots)):
                z = offsets(points, prior.means[k], periods) @ whitener.T
                shift = shares[k] @ z / (counts[k] + 1)
                z -= shift
                scatter = (shares[k] * z.T) @ z + strength * np.eye(dim)
                scatter += 1e-12 * np.diag(np.diag(scatter))
                means[k] += prior.roots[k] @ shift
                roots[k] = prior.roots[k] @ np.linalg.cholesky(scatter / (counts[k] + strength))
            counts += 3 * np.exp(prior.log_masses - total) + 1e-12
            fitted = Mixture.of_masses(total + np.log(counts / counts.sum()), means, roots)
        return fitted

    def _split(self) -> "Mixture":
        """The heaviest component in two: in turn by scale, and along about its longest axis."""
        k = int(self.log_masses.argmax())
        root, others = self.roots[k], self.take([i for i in range(len(self)) if i != k])
        masses = np.full(2, self.log_masses[k] - math.log(2))
        if len(self) % 2:
            return others + Mixture.of_masses(
                masses, self.means[[k, k]], np.array([0.7 * root, 1.3 * root])
            )
        axis = np.linalg.svd(root / np.linalg.norm(root, axis=1)[:, None])[2][0]
        axis = axis + np.cos(len(self) * np.arange(1, len(axis) + 1)) / 2 / math.sqrt(len(axis))
        axis /= np.linalg.norm(axis)
        narrow = lower_root(root - 0.3 * np.outer(root @ axis, axis))
        means = self.means[k] + 0.7 * np.outer([1, -1], root @ axis)
        return others + Mixture.of_masses(masses, means, np.array([narrow] * 2))
