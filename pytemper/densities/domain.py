"""A log density and the region where it lives, as the search for modes sees them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pytemper.core.arrays import Floats


@dataclass(frozen=True)
class Domain:
    log_density: Callable[[Floats], Floats]  # of [point, coordinate]; wraps angles in place
    walls: Floats  # [(low, high), coordinate]: just within the bounds; infinite for angles
    box: Floats  # finite: the bounds, or where the density or its prior has fallen away
    periods: Floats  # 0 for a coordinate that is not an angle

    def random_points(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.uniform(self.box[0], self.box[1], (count, len(self.periods)))

    @property
    def extent(self) -> Floats:
        return self.box[1] - self.box[0]
