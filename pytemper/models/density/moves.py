"""A chain's proposals at each temperature, and how their scores tune them."""

import math
from dataclasses import dataclass, fields
from statistics import NormalDist
from typing import Any

import numpy as np

from pytemper.kernels import compiled
from pytemper.models.density.climb import Ground
from pytemper.models.density.mixture import Mixture, Tempered, log_sum_exp
from pytemper.models.density.targets import Floats
from pytemper.storage.tree import Tree

FEWEST_JUMPS, MOST_JUMPS = 0.1, 0.9  # as shares of the proposals
MOST_HOT_JUMPS = 0.125
FLOOR = 0.02  # of the weight, spread evenly over the components


@dataclass(frozen=True)
class Tuning:
    """What has been learned at some temperatures, beyond what the mixture says."""

    temperatures: Floats
    log_steps: Floats  # of a step, over the size that would suit a normal
    jump_shares: Floats
    log_z_shifts: Floats

    @classmethod
    def initial(cls) -> "Tuning":
        return cls(np.ones(1), np.zeros(1), np.full(1, 0.5), np.zeros(1))

    @classmethod
    def restored(cls, tree: Tree) -> "Tuning":
        return cls(*(np.array(tree[field.name]) for field in fields(cls)))

    def at(self, temperatures: Floats) -> "Tuning":
        known, *values = vars(self).values()
        return Tuning(
            temperatures, *(np.interp(np.log(temperatures), np.log(known), v) for v in values)
        )

    def improved(self, scores: Floats, dim: int) -> "Tuning":
        """From the [anchor, column] scores of proposals.pxi, at these temperatures."""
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
            np.minimum(self.log_steps + np.clip(change, -3, 2), 6),
            np.clip(shares, FEWEST_JUMPS, MOST_JUMPS),
            self.log_z_shifts + shifts,
        )


def _padded(values: Floats) -> Floats:
    """A copy whose last axis fills whole vectors."""
    dim = values.shape[-1]
    out = compiled.aligned_zeros((*values.shape[:-1], dim + -dim % compiled.padding), float)
    out[..., :dim] = values
    return out


def _by_vector(matrices: Floats) -> Floats:
    """[component, row, column] as [component, vector of rows, column, lane]."""
    count, _, dim = matrices.shape
    columns = _padded(matrices.swapaxes(1, 2)).reshape(count, dim, -1, compiled.padding)
    return _padded(columns.swapaxes(1, 2))


def _proposals(anchors: Floats, odds: Floats, mixture: Tempered, ground: Ground) -> Any:
    weights = np.exp(mixture.log_masses - log_sum_exp(mixture.log_masses.T)[:, None])
    weights = (1 - FLOOR) * weights + FLOOR / weights.shape[1]
    return compiled.Proposals(
        1 / np.sqrt(anchors[:-1] * anchors[1:]),
        np.column_stack([odds, 1 / anchors]),
        np.log(weights) - mixture.log_volumes,
        np.cumsum(weights, 1),
        *map(_padded, (mixture.means, 1 / np.sqrt(mixture.precisions), mixture.precisions)),
        *map(_by_vector, (mixture.axes, mixture.whiteners)),
        ground.periods,
        ground.extent,
    )


def fixed_proposals(anchors: Floats, sizes: Floats, ground: Ground) -> Any:
    """Plain normal steps."""
    dim, odds = len(ground.periods), np.zeros((len(anchors), 5))
    odds[:, 0] = sizes
    flat, ones, axes = (
        np.zeros((len(anchors), 1)),
        np.ones((len(anchors), 1, dim)),
        np.eye(dim)[None],
    )
    return _proposals(anchors, odds, Tempered(flat, flat, 0 * ones, ones, axes, axes), ground)


def tuned_proposals(
    mixture: Mixture, tuning: Tuning, ground: Ground, jumps: bool, searching: bool
) -> tuple[Any, Floats]:
    """The proposals at the temperatures of `tuning`, and the guesses of log Z that they use."""
    tempered = mixture.tempered(tuning.temperatures, ground.box, ground.periods)
    log_z = log_sum_exp(tempered.log_masses.T) + tuning.log_z_shifts
    sizes = 2.38 / math.sqrt(len(ground.periods)) * np.exp(tuning.log_steps)
    shares = tuning.jump_shares * (jumps and not searching)
    # Hotter levels are there to find what the mixture lacks, which jumps cannot.
    hotter = tuning.temperatures > max(1, tuning.temperatures[0])
    shares = np.minimum(shares, np.where(hotter, MOST_HOT_JUMPS, 1))
    along_axes = (1 - shares) * (0.5 if searching else 0.1)
    odds = np.column_stack([sizes, shares, along_axes, (1 - shares) * 0.05, log_z])
    return _proposals(tuning.temperatures, odds, tempered, ground), log_z
