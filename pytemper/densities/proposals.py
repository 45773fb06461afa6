"""A chain's proposals at each temperature, and how their acceptance rates tune them.

A step moves from the present point. A jump is an independent draw from the chain's mixture.
Proposals are set at a few temperatures, the anchors, and a walker uses the nearest.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.densities.domain import Domain
from pytemper.densities.mixture import Mixture, Tempered, log_sum_exp
from pytemper.kernels.density_proposals import Proposals
from pytemper.kernels.density_walkers import padding
from pytemper.kernels.numerics import aligned_zeros
from pytemper.storage.tree import Tree

FEWEST_JUMPS, MOST_JUMPS = 0.1, 0.9  # as shares of the proposals
MOST_HOT_JUMPS = 0.125
LARGEST_LOG_STEP = 6
MOST_ANCHORS, MOST_FIXED_ANCHORS = 64, 1024  # the latter for plain steps, which are cheap to set
FLOOR = 0.02  # of the weight, spread evenly over the components


@dataclass(frozen=True)
class Tuning:
    """What has been learned at some temperatures, beyond what the mixture says."""

    temperatures: Floats
    log_steps: Floats  # of a step, over the size that would suit a normal
    jump_shares: Floats
    log_z_shifts: Floats  # the estimate of log Z, less the mixture's

    @classmethod
    def initial(cls) -> "Tuning":
        return cls(np.ones(1), np.zeros(1), np.full(1, 0.5), np.zeros(1))

    @classmethod
    def restored(cls, tree: Tree) -> "Tuning":
        temperatures = stored.finite(tree, "temperatures", (range(1, MOST_ANCHORS + 1),), 1e-300)
        return cls(
            temperatures,
            stored.finite(tree, "log_steps", temperatures.shape, high=2 * LARGEST_LOG_STEP),
            stored.finite(tree, "jump_shares", temperatures.shape, 0, 1),
            stored.finite(tree, "log_z_shifts", temperatures.shape),
        )

    def at(self, temperatures: Floats) -> "Tuning":
        known, *values = vars(self).values()
        return Tuning(
            temperatures, *(np.interp(np.log(temperatures), np.log(known), v) for v in values)
        )

    def improved(self, scores: Floats, dim: int) -> "Tuning":
        """From the [anchor, column] scores of density_proposals.pxd, at these temperatures."""
        steps, stepped, jumps, jumped, from_mixture, from_target = scores.T[:6]
        wanted = 0.234 + 0.2 / dim
        rates = (stepped + 3 * wanted) / (steps + 3)
        # On a normal, a step's acceptance is 2 Phi(-c size).
        sizes = np.array([-NormalDist().inv_cdf(rate / 2) for rate in (wanted, *rates)])
        change = np.log(sizes[0] / sizes[1:]) * np.where(rates < 0.02, 2, 1)
        shares = (1.2 * jumped + 5 * self.jump_shares) / (jumps + 5)
        shifts = np.log(from_mixture + 0.5) - np.log(from_target + 0.5)
        return Tuning(
            self.temperatures,
            np.minimum(self.log_steps + np.clip(change, -3, 2), LARGEST_LOG_STEP),
            np.clip(shares, FEWEST_JUMPS, MOST_JUMPS),
            self.log_z_shifts + shifts,
        )


def _padded(values: Floats) -> Floats:
    """A copy whose last axis fills whole vectors."""
    dim = values.shape[-1]
    out = aligned_zeros((*values.shape[:-1], dim + -dim % padding), float)
    out[..., :dim] = values
    return out


def _by_vector(matrices: Floats) -> Floats:
    """[component, row, column] as [component, vector of rows, column, lane]."""
    count, _, dim = matrices.shape
    columns = _padded(matrices.swapaxes(1, 2)).reshape(count, dim, -1, padding)
    return _padded(columns.swapaxes(1, 2))


def _proposals(anchors: Floats, settings: Floats, mixture: Tempered, domain: Domain) -> Proposals:
    weights = np.exp(mixture.log_masses - log_sum_exp(mixture.log_masses.T)[:, None])
    weights = (1 - FLOOR) * weights + FLOOR / weights.shape[1]
    return Proposals(
        1 / np.sqrt(anchors[:-1] * anchors[1:]),
        np.column_stack([settings, 1 / anchors]),
        np.log(weights) - mixture.log_volumes,
        np.cumsum(weights, 1),
        _padded(mixture.means),
        _padded(1 / np.sqrt(mixture.precisions)),
        _padded(mixture.precisions),
        _by_vector(mixture.axes),
        _by_vector(mixture.whiteners),
        domain.periods,
        domain.extent,
    )


def fixed_proposals(anchors: Floats, sizes: Floats, domain: Domain) -> Proposals:
    """Plain normal steps."""
    dim, settings = len(domain.periods), np.zeros((len(anchors), 5))
    settings[:, 0] = sizes
    flat, ones, axes = (
        np.zeros((len(anchors), 1)),
        np.ones((len(anchors), 1, dim)),
        np.eye(dim)[None],
    )
    return _proposals(anchors, settings, Tempered(flat, flat, 0 * ones, ones, axes, axes), domain)


def tuned_proposals(
    mixture: Mixture, tuning: Tuning, domain: Domain, jumps: bool, searching: bool
) -> tuple[Proposals, Floats]:
    """The proposals at the temperatures of `tuning`, and the guesses of log Z that they use."""
    tempered = mixture.tempered(tuning.temperatures, domain.box, domain.periods)
    log_z = log_sum_exp(tempered.log_masses.T) + tuning.log_z_shifts
    sizes = 2.38 / math.sqrt(len(domain.periods)) * np.exp(tuning.log_steps)
    shares = tuning.jump_shares * (jumps and not searching)
    # Hotter levels are there to find what the mixture lacks, which jumps cannot.
    hotter = tuning.temperatures > max(1, tuning.temperatures[0])
    shares = np.minimum(shares, np.where(hotter, MOST_HOT_JUMPS, 1))
    along_axes = (1 - shares) * (0.5 if searching else 0.1)
    settings = np.column_stack([sizes, shares, along_axes, (1 - shares) * 0.05, log_z])
    return _proposals(tuning.temperatures, settings, tempered, domain), log_z
