"""How far a density reaches, and how hot its ladder must be."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities.priors import SampledPrior
from pytemper.kernels.density_targets import Target

if TYPE_CHECKING:
    from pytemper.densities.options import Density

OPEN_HOT = 100.0  # the hottest temperature where nothing else holds the walkers in
MOST_STRIDES = 20  # each four times the last


def spread_of(energies: Floats) -> float:
    """The spread of the lower half of random points' energies, rounded to a power of two."""
    energies = energies[np.isfinite(energies)]
    if len(energies) < 4:
        return OPEN_HOT
    low, middle = np.quantile(energies, [0.05, 0.5])
    return 2.0 ** round(math.log2(np.clip((middle - low) / 1.5 or 1, 1e-100, 1e30)))


def box_of_prior(prior: SampledPrior, start: Floats | None) -> Floats:
    """The limits, with each open end put beyond any start and all but 1% of the prior."""
    limits = prior.coordinates.limits
    inner = prior.quantiles(np.tile([[0.01], [0.99]], limits.shape[1]))
    inner = inner if start is None else np.vstack([inner, start])
    margin = prior.coordinates.is_integer / 2
    return np.where(np.isinf(limits), [inner.min(0) - margin, inner.max(0) + margin], limits)


def finite_box(
    density: "Density", start: Floats, prior: Target | None, log_density: Callable[[Floats], Floats]
) -> tuple[Floats, float | None]:
    """A finite box for a density with open ends and, without a prior, its hottest temperature.

    `start` is a point, its log prior and its energy. The box reaches along each axis to where
    the prior, or else the density at its hottest, has fallen by about e^2.
    """
    box, x = density.limits, start[:-2]
    sides, axes = np.nonzero(np.isinf(box))
    signs, rows = 2 * sides - 1, np.arange(len(axes))

    # A start may be far below the peak, so each drop is from the highest value seen that way.
    highest = np.full(len(axes), start[-2] if prior else -start[-1])

    def drops(reach: Floats) -> Floats:
        points = np.tile(x, (len(axes), 1))
        points[rows, axes] += signs * reach
        values = prior(points) if prior else log_density(points)
        np.fmax(highest, values, out=highest)
        return highest - values

    def reach_for(drop: float) -> Floats:
        reach = np.maximum(np.abs(x[axes]) / 10, 1e-2)
        growing = drops(reach) < drop
        moving = np.ones(len(axes), bool)
        for _ in range(MOST_STRIDES):
            reach = np.where(moving, reach * np.where(growing, 4, 1 / 4), reach)
            moving &= (drops(reach) < drop) == growing
            if not moving.any():
                break
        return reach * np.where(growing, 1, 4)

    reach, hot = reach_for(2 if prior else 2 * OPEN_HOT), None if prior else OPEN_HOT
    far = drops(reach)
    if not far.min() > 2:
        raise ValueError(
            f"{'log_prior' if prior else 'log_prob'} does not fall off along "
            f"{density.coordinates.names[axes[far.argmin()]]}: give it bounds"
        )
    if not prior:
        near = drops(reach / 4)
        # A tail like r^-k has no finite integral above T = k / dim.
        if (heavy := (far < 2 * near) & (far < math.inf)).any():
            power = (far[heavy] - near[heavy]).min() / math.log(4)
            hot = float(np.clip(power / (density.dim + 1), 1.25, OPEN_HOT))
            reach = reach_for(8 * hot)
    box[sides, axes] = x[axes] + signs * reach
    return box, hot
