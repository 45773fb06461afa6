"""A schedule of falling temperatures: for annealing, a ladder's survey and a search's cycles."""

from dataclasses import dataclass

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.core.records import betas_of
from pytemper.kernels.rules import Schedule


@dataclass(frozen=True)
class Cooling:
    """`sweeps` sweeps from `start`, shared equally by `steps` and recorded at `levels` levels."""

    steps: Floats
    sweeps: int
    levels: int
    start: int = 0

    @property
    def temperatures(self) -> Floats:
        """Of the recorded levels, each the mean of its steps. Level 0 is the last."""
        level = np.arange(len(self.steps)) * self.levels // len(self.steps)
        return (np.bincount(level, self.steps) / np.bincount(level))[::-1]

    @property
    def stage(self) -> int:
        """The sweeps at each recorded level."""
        return self.sweeps // self.levels

    def rule(self, sweep: int, stop: int) -> Schedule:
        whole, part = divmod((sweep - self.start) * len(self.steps), self.sweeps)
        step = whole + (part + np.arange(stop - sweep) * len(self.steps)) // self.sweeps
        step = np.minimum(step, len(self.steps) - 1)
        level = self.levels - 1 - step * self.levels // len(self.steps)
        return Schedule(betas_of(self.steps[step]), level, sweep)
