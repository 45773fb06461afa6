"""A density's values at a few fixed points, which tell its outputs from those of others."""

import contextlib
import hashlib
import math
from typing import TYPE_CHECKING

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities.posterior import Posterior

if TYPE_CHECKING:
    from pytemper.densities.options import Density

PROBES = 8


def probe_points(density: "Density") -> Floats:
    """Scattered over the bounds or, if there is a start, that and points ever nearer to it.

    Outputs store the values at these points, so they may never change.
    """
    digest = hashlib.shake_128(b"pytemper probe").digest(2 * PROBES * density.dim)
    shares = (np.frombuffer(digest, "<u2").reshape(PROBES, -1) + 0.5) / 2**16
    low, high = density.limits
    if density.start is None:
        return low + shares * (high - low)
    start = np.array(density.start)
    reach = np.minimum(np.maximum(np.abs(start), 1), high - low) / (4 << np.arange(PROBES))[:, None]
    low, high = np.where(density.period_array > 0, [[-math.inf], [math.inf]], density.limits)
    low, high = np.maximum(low, start - reach), np.minimum(high, start + reach)
    return np.vstack([start, (low + shares * (high - low))[:-1]])


def probe_values(density: "Density", posterior: Posterior) -> Floats:
    """The log likelihoods, then the log priors. Both are NaN at a point where either fails.

    Such a failure is left for the run to report, if the run ever meets it.
    """
    if isinstance(density.log_prob, str) and density.log_prior is None:
        return np.zeros(0)  # it calls no code of the user's
    values = np.full((2, PROBES), math.nan)
    for index, point in enumerate(probe_points(density)):
        with contextlib.suppress(ValueError):
            prior, energy = posterior.evaluate(point[None])[:, 0]
            values[:, index] = -energy, prior
    return values.ravel()
