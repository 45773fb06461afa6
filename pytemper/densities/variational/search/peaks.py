"""The local maxima that climbs have found, each with its normal (Laplace) approximation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pytemper.core.arrays import Array, Floats, Ints
from pytemper.densities.numerics import LOG_2PI, log_mean_exp, squared_norms
from pytemper.densities.variational.flows.layers import Affine
from pytemper.densities.variational.records import Record
from pytemper.densities.variational.target import Support, Target

WEIGHINGS, WEIGHING_DRAWS = 4, 16
NEGLIGIBLE = 12.0  # nats below the heaviest peak; generous, since masses are rough
WEIGHTY = 5.0
PATH = np.array([0.03, 0.25, 0.5, 0.75])  # shares of the way to a peak, where valleys are sought


@dataclass
class Peak(Record):
    shape: Affine
    height: float
    log_mass: float

    def __deepcopy__(self, memo: Any) -> "Peak":
        return self  # it never changes

    @staticmethod
    def weighed(rng: np.random.Generator, target: Target, shape: Affine, height: float) -> "Peak":
        """The mass is by importance sampling, since curvature misleads on a ridge or a flat top.

        A normal whose draws fall far too much or too little is rescaled, and tried again.
        """
        dim, (low, high), tries = target.dim, target.support.walls, []
        # Draws are reflected at the bounds, which doubles their density at a peak on one.
        gaps = np.minimum(shape.mean - low, high - shape.mean) / np.linalg.norm(shape.root, axis=0)
        log_height = np.log1p(np.exp(-gaps * gaps)).sum() - dim * LOG_2PI / 2
        for _ in range(WEIGHINGS):
            z = rng.standard_normal((WEIGHING_DRAWS, dim))
            x = shape.inverse(z)
            x = np.where(x < low, 2 * low - x, np.where(x > high, 2 * high - x, x))
            heights = target.log_density(x)
            log_q = log_height + shape.log_det - squared_norms(z) / 2
            tries.append(Peak(shape, height, float(log_mean_exp(heights - log_q))))
            fall = height - np.sort(heights)[-WEIGHING_DRAWS // 4]
            if dim / 10 - 0.3 < fall < dim + 3:
                break
            shape = shape.scaled(float(np.clip(dim / 2 / max(fall, 1e-9), 0.1, 10)) ** 0.5)
        return max(tries, key=lambda peak: peak.log_mass)

    def squared_distances(self, support: Support, x: Floats) -> Floats:
        return squared_norms(self.shape.forward(support.nearest_image(x, self.shape.mean))[0])


def heaviest(peaks: list[Peak], within: float) -> list[Peak]:
    """Those whose log mass is `within` so much of the largest, heaviest first."""
    ranked = sorted(peaks, key=lambda peak: -peak.log_mass)
    return [peak for peak in ranked if peak.log_mass >= ranked[0].log_mass - within]


def is_known(support: Support, peaks: list[Peak], x: Floats, heights: Floats) -> Array:
    """Whether each point is at the top of a peak, or on its slope and as high as expected there."""
    known = np.zeros(len(x), bool)
    for peak in peaks:
        squares = peak.squared_distances(support, x)
        known |= (squares < 1) & (heights < peak.height + 0.3)
        known |= (squares < 2 * support.dim) & (np.abs(peak.height - squares / 2 - heights) < 0.3)
    return known


def explain(support: Support, peaks: list[Peak], x: Floats, heights: Floats) -> tuple[Ints, Array]:
    """The peak whose normal is highest at each point, and whether the point is higher still."""
    terms = np.array([peak.height - peak.squared_distances(support, x) / 2 for peak in peaks])
    depths = np.abs(max(peak.height for peak in peaks) - heights)
    return terms.argmax(0), heights - terms.max(0) > 1 + 0.01 * depths


def leads_uphill(target: Target, x: Floats, heights: Floats, peaks: list[Peak]) -> Array:
    """Whether the density never falls on the line from each point to its peak (Ursem, 1999)."""
    tops = target.support.nearest_image(np.array([peak.shape.mean for peak in peaks]), x)
    path = target.log_density(x + PATH[:, None, None] * (tops - x))
    profile = np.vstack([heights, path, [peak.height + 0.3 for peak in peaks]])
    return (profile[1:] >= profile[:-1] - 1e-3).all(0)
