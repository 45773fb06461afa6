"""A prior that is known only by its log density. It is sampled first, at no cost in evaluations.

That gives draws from which to anneal, and its integral, which the evidence needs.
"""

import contextlib
import math
from dataclasses import dataclass

import numpy as np

from pytemper.densities.variational.flows.reference import Reference
from pytemper.densities.variational.records import Record
from pytemper.densities.variational.target import Target

MOST_ROUNDS, LONGEST_ROUND = 12, 12  # the latter in steps
LARGEST_ERROR = 1.0  # of the log integral of a prior that counts as proper


@dataclass
class LearnedPrior(Record):
    reference: Reference
    log_integral: float
    error: float


def falls_off(prior: Target) -> bool:
    """Whether it falls faster than 1 / distance along each open axis from the start."""
    support, start = prior.support, prior.start
    sides, axes = np.nonzero(np.isinf([support.low, support.high]))
    if start is None or not len(axes):
        return True
    masses = np.full((2, len(axes)), -np.inf)
    for found, distance in zip(masses, (1e30, 1e60), strict=True):
        x = np.tile(start, (len(axes), 1))
        x[np.arange(len(axes)), axes] = (2 * sides - 1) * distance
        with contextlib.suppress(ValueError):  # so far out, it may well overflow
            found[:] = prior.log_density(x) + math.log(distance)
    return bool(((masses[1] < masses[0] - 1) | (masses[1] == -np.inf)).all())
