"""A mixture of normals that approximates the density, from which a chain draws its proposals."""

import math
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.densities.numerics import LOG_2PI, log_sum_exp
from pytemper.storage.tree import Tree


def lower_root(factor: Floats) -> Floats:
    """The lower triangular L with L L^T = F F^T, found without squaring F's condition number."""
    upper = np.linalg.qr(factor.swapaxes(-1, -2), "r")
    return (upper * np.copysign(1, np.diagonal(upper, 0, -2, -1))[..., None]).swapaxes(-1, -2)


def offsets(columns: Floats, centre: Floats, periods: Floats) -> Floats:
    """From the centre to [coordinate, point] points, the short way round."""
    offset = columns - centre[:, None]
    if periods.any():
        turns = np.rint(offset / np.where(periods > 0, periods, np.inf)[:, None])
        offset -= periods[:, None] * turns
    return offset


@dataclass(frozen=True)
class Tempered:
    """A mixture at several temperatures."""

    log_masses: Floats  # [temperature, component]
    log_volumes: Floats  # likewise: the mass over the peak density
    means: Floats  # [temperature, component, coordinate]
    precisions: Floats  # [temperature, component, axis]
    axes: Floats  # [component, coordinate, axis]
    whiteners: Floats  # their inverses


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
    def restored(cls, tree: Tree, dim: int, sizes: range) -> "Mixture":
        """A stored mixture, whose number of components must be in `sizes`."""
        heights = stored.finite(tree, "heights", (sizes,))
        means = stored.finite(tree, "means", (len(heights), dim))
        roots = stored.finite(tree, "roots", (len(heights), dim, dim))
        if np.triu(roots, 1).any() or (np.diagonal(roots, 0, 1, 2) <= 0).any():
            raise stored.invalid("roots", "are not Cholesky factors")
        return cls(heights, means, roots)

    def save(self) -> Tree:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return len(self.heights)

    def __add__(self, other: "Mixture") -> "Mixture":
        pairs = zip(self.save().values(), other.save().values(), strict=True)
        return Mixture(*(np.concatenate(pair) for pair in pairs))

    def take(self, which: Floats | slice | list[int]) -> "Mixture":
        return Mixture(*(values[which] for values in self.save().values()))

    @property
    def log_masses(self) -> Floats:
        sizes = np.log(np.diagonal(self.roots, 0, 1, 2)).sum(1)
        return self.heights + sizes + self.means.shape[1] * LOG_2PI / 2

    @cached_property
    def whiteners(self) -> Floats:
        """The roots' inverses. Transposed, they need no pivoting, and bad scaling costs nothing."""
        return np.asarray(np.linalg.inv(self.roots.swapaxes(1, 2)), float).swapaxes(1, 2)

    def heaviest(self, count: int) -> "Mixture":
        return self.take(np.argsort(-self.log_masses, kind="stable")[:count].tolist())

    def distances(self, points: Floats, periods: Floats) -> Floats:
        """[component, point]: squared, in standard deviations."""
        columns, found = np.ascontiguousarray(points.T), np.empty((len(self), len(points)))
        for mean, whitener, row in zip(self.means, self.whiteners, found, strict=True):
            z = whitener @ offsets(columns, mean, periods)
            np.einsum("ip,ip->p", z, z, out=row)
        return found

    def terms(self, points: Floats, periods: Floats) -> Floats:
        """[component, point] log densities."""
        return self.heights[:, None] - self.distances(points, periods) / 2

    def log_density(self, points: Floats, periods: Floats) -> Floats:
        blocks = np.split(points, range(4096, len(points), 4096))  # to bound the memory
        return np.concatenate([log_sum_exp(self.terms(block, periods)) for block in blocks])

    def tempered(self, temperatures: Floats, box: Floats, periods: Floats) -> "Tempered":
        """Its components to the power 1/T. As T grows, they near a normal that fills the box."""
        betas, (low, high) = 1 / temperatures[:, None, None], box
        walls, wall = np.maximum(1 - betas, 0), math.sqrt(12) / (high - low)
        # Along these axes both a component and that normal are uncorrelated.
        _, stiffness, turns = np.linalg.svd(wall[:, None] * self.roots)
        axes = self.roots @ turns.swapaxes(1, 2)
        precisions = betas + walls * stiffness * stiffness
        pull = np.where(periods > 0, 0, (low + high) / 2 - self.means) * wall * wall
        shifts = walls * np.einsum("kij,ki->kj", axes, pull) / precisions
        heights = betas[..., 0] * (self.heights - np.square(shifts).sum(2) / 2)
        volumes = self.log_masses - self.heights - np.log(precisions).sum(2) / 2
        means = self.means + np.einsum("kij,tkj->tki", axes, shifts)
        return Tempered(heights + volumes, volumes, means, precisions, axes, turns @ self.whiteners)

    def refitted(self, points: Floats, worth: float, periods: Floats, most: int) -> "Mixture":
        """By expectation-maximisation, on draws that are worth `worth` independent ones.

        The old components count as a few draws each, so that those with none keep their shape.
        The heaviest are split in two as far as there are draws to fit them with.
        """
        dim, total = points.shape[1], log_sum_exp(self.log_masses)
        fitted, affordable = self, min(most, int(worth / (10 + dim * (dim + 1) / 2)))
        for _ in range(min(affordable - len(self), len(self))):
            fitted = fitted._split()
        prior, strength, columns = fitted, dim + 2, np.ascontiguousarray(points.T)
        frames = zip(prior.means, prior.whiteners, strict=True)
        whitened = [whitener @ offsets(columns, mean, periods) for mean, whitener in frames]
        for _ in range(8):
            terms = fitted.terms(points, periods)
            # Subnormal numbers are negligible, and very slow to multiply.
            shares = np.exp(np.maximum(terms - terms.max(0), -200))
            shares *= worth / len(points) / shares.sum(0)
            counts = shares.sum(1)
            means, roots = prior.means.copy(), prior.roots.copy()
            for k, z in enumerate(whitened):
                shift = z @ shares[k] / (counts[k] + 1)
                z = z - shift[:, None]
                scatter = (shares[k] * z) @ z.T + strength * np.eye(dim)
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


def pooled_modes(saved: list[Tree], periods: Floats, draws: Floats) -> tuple[Floats, Floats]:
    """The distinct peaks of several chains' saved modes, and their weights, heaviest first.

    A weight is the share of the draws that a peak best explains or, with none, its normal's mass.
    """
    peaks = Mixture.empty(len(periods))
    for tree in saved:
        peaks += Mixture(*(np.asarray(tree[field.name]) for field in fields(Mixture)))
    if not len(peaks):
        return peaks.means, peaks.heights
    peaks = peaks.take(np.argsort(-peaks.heights, kind="stable").tolist())
    repeated = np.triu(peaks.distances(peaks.means, periods) < 1, 1).any(0)
    peaks = peaks.take(np.flatnonzero(~repeated).tolist())
    weights = np.exp(peaks.log_masses - log_sum_exp(peaks.log_masses))
    if len(draws):
        owners = peaks.terms(draws[:: 1 + len(draws) // 2**15], periods).argmax(0)
        weights = np.bincount(owners, minlength=len(peaks)) / len(owners)
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    return peaks.means[order], weights[order]
