"""A density's values at a few fixed points, which tell its outputs from those of others."""

import hashlib
import math
import sys
from typing import TYPE_CHECKING

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities.posterior import Posterior

if TYPE_CHECKING:
    from pytemper.densities.options import Density

PROBES = 8


def probe_points(density: "Density") -> Floats:
    """Scattered over the prior or bounds or, given a start, that and points ever nearer to it.

    Outputs store the values at these points, so they may never change.
    """
    digest = hashlib.shake_128(b"pytemper probe").digest(2 * PROBES * density.dim)
    shares = (np.frombuffer(digest, "<u2").reshape(PROBES, -1) + 0.5) / 2**16
    low, high = density.limits
    if (start := density.sampled_start) is None:
        prior = density.sampled_prior
        return prior.quantiles(shares) if prior else low + shares * (high - low)
    reach = np.minimum(np.maximum(np.abs(start), 1), high - low) / (4 << np.arange(PROBES))[:, None]
    low, high = np.where(density.period_array > 0, [[-math.inf], [math.inf]], density.limits)
    low, high = np.maximum(low, start - reach), np.minimum(high, start + reach)
    return np.vstack([start, (low + shares * (high - low))[:-1]])


def probe_values(density: "Density", posterior: Posterior) -> Floats:
    """The log likelihoods, then the log priors. Both are NaN at a point where either fails.

    Unless all fail, that is left for the run to report, if it ever meets such a point. Any gradient
    is checked at the best of the points, unless that is the start, where a slope is often 0.
    """
    if isinstance(density.log_prob, str) and not (posterior.prior or density.prior_transform):
        return np.zeros(0)  # it calls no code of the user's
    values, points = np.full((2, PROBES), math.nan), probe_points(density)
    failures = []
    for index, point in enumerate(points):
        try:
            prior, energy = posterior.evaluate(point[None])[:, 0]
            values[:, index] = -energy, prior
        except ValueError as failure:
            failures.append(failure)
    if len(failures) == PROBES:
        raise failures[0]
    heights = np.fmax(values.sum(0), -math.inf)
    heights[0] = min(heights[0], -sys.float_info.max) if density.start else heights[0]
    if posterior.gradient and heights.max() > -math.inf:
        posterior.gradient.check(points[heights.argmax()])
    return values.ravel()
