"""The built-in densities."""

import math
from dataclasses import dataclass

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.kernels.density_targets import Ripples, Target, ThreeNormals

WEIGHTS, CENTRES = (0.6, 0.1, 0.3), (-6.0, 0.0, 5.0)


@dataclass(frozen=True)
class BuiltIn:
    """A target in any number of dimensions, whose coordinates all have the same marginal."""

    target: Target
    dim: int  # by default
    bounds: tuple[float, float]
    periodic: bool = False


BUILT_IN = {
    "mixture": BuiltIn(ThreeNormals(WEIGHTS, CENTRES), 10, (-20, 20)),
    # Three wells to each turn, as for the torsion angles of a chain.
    "periodic": BuiltIn(Ripples(0, [(8, 3), (0.5, 1)]), 2, (-math.pi, math.pi), True),
    "funnel": BuiltIn(Ripples(0.6, [(7, 2), (1, 9)]), 2, (-20, 20)),
}


def marginal(name: str, x: Floats, bounds: tuple[float, float]) -> Floats:
    """The exact density of one coordinate of a built-in target at T = 1."""
    grid = np.linspace(*bounds, 2**16 + 1)
    density = np.exp(BUILT_IN[name].target(np.append(grid, x)[:, None]))
    inside = (bounds[0] <= x) & (x <= bounds[1])
    return inside * density[len(grid) :].reshape(x.shape) / np.trapezoid(density[: len(grid)], grid)
