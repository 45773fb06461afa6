"""Small numerical helpers that stay finite on degenerate input."""

import math

import numpy as np

from pytemper.core.arrays import Array, Floats, Ints

LOG_2PI = math.log(2 * math.pi)
HUGE = 1e100  # beyond this a coordinate counts as infinite, so that squares never overflow


def log_sum_exp(terms: Floats) -> Floats:
    """Over the first axis. SciPy's takes ten times as long on the small batches used here."""
    if len(terms) == 1:
        return terms[0]
    top = terms.max(0, initial=-1e308)
    return top + np.log(np.exp(np.maximum(terms - top, -200)).sum(0) * (top > -1e308))


def log_mean_exp(terms: Floats) -> Floats:
    return log_sum_exp(terms) - math.log(len(terms))


def normalised(log_weights: Floats) -> Floats:
    """Weights that sum to 1 over the first axis, and are equal if all vanish."""
    log_weights = np.maximum(log_weights, -1e308)
    weights = np.exp(np.maximum(log_weights - log_weights.max(0), -700))
    return weights / weights.sum(0)


def squared_norms(vectors: Floats) -> Floats:
    return np.einsum("...i,...i->...", vectors, vectors)


def spread(points: Floats) -> Floats:
    """Each coordinate's standard deviation, kept above its rounding error."""
    return np.maximum(points.std(0), 1e-13 * np.abs(points[0]) + 1 / HUGE)


def choose(rng: np.random.Generator, shares: Floats, count: int) -> Ints:
    """Independent indices, with probabilities in proportion to `shares`."""
    edges = np.cumsum(shares)
    return np.searchsorted(edges[:-1], rng.random(count) * edges[-1], "right")


def choose_by_column(rng: np.random.Generator, log_weights: Floats) -> Ints:
    """One row for each column."""
    edges = np.cumsum(normalised(log_weights), 0)
    return (edges[:-1] < rng.random(log_weights.shape[1])).sum(0)


def resample(rng: np.random.Generator, weights: Floats, count: int) -> Ints:
    """Systematic resampling, in random order."""
    edges = np.cumsum(weights)
    marks = (np.arange(count) + rng.random()) * edges[-1] / count
    return rng.permutation(np.searchsorted(edges[:-1], marks, "right"))


def accepted(rng: np.random.Generator, log_ratios: Floats) -> Array:
    """The Metropolis test. An undefined ratio is a rejection."""
    return log_ratios > -rng.standard_exponential(log_ratios.shape)
