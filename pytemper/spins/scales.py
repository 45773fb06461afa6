"""First guesses at the thermodynamics of spins, from the typical local field of a random state."""

import math

from pytemper.core.model import Scales

COLD = 0.4  # the lowest temperature that is worth sampling, as a share of that field


def ladder_length(sites: int, scales: Scales, t_min: float, t_max: float) -> float:
    """The thermodynamic length, if the energy kept its variance at T = inf down to `cold`."""
    spread = scales.cold / COLD * math.sqrt(sites / 2)
    return spread * (1 / max(t_min, min(scales.cold, t_max / 1.5)) - 1 / t_max)
