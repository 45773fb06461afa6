"""Sampling at one temperature (Metropolis et al., 1953; Hastings, 1970)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.kernels import compiled
from pytemper.methods.base import NEVER, Method, Plan, Sampler
from pytemper.methods.records import Records
from pytemper.models.base import Scales, Space
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree


@dataclass(frozen=True)
class Metropolis(Method):
    """Plain sweeps at `temperature`: by default 1 for a density, and where spins mix fast."""

    kind: ClassVar[str] = "metropolis"

    temperature: float | None = None

    def __post_init__(self) -> None:
        checks.settle(self, temperature=checks.positive)

    def ranged(self, scales: Scales) -> Self:
        return replace(self, temperature=self.temperature or scales.plain)

    def tune_sweeps(self, sweeps: int) -> int:
        """Sums are taken about the first energy measured, which must not be a wild start's."""
        return min(sweeps // 16, 1000)

    def sampler(self, plan: Plan, space: Space, world: World) -> Sampler:
        return _Sampler(plan, space, world)


class _Sampler(Sampler):
    def build(self, saved: Tree | None) -> None:
        self.walkers = self.space.walkers(self.request(), self.world)
        self.on_event()

    def rule(self, stop: int) -> Any:
        return compiled.Rule(1 / self.records.temperatures)

    def next_event(self) -> int:
        return self.plan.tune_sweeps if self.sweep < self.plan.tune_sweeps else NEVER

    def on_event(self) -> None:
        temperatures = np.array([self.plan.method.temperature])
        self.records = Records(self.walkers, temperatures, self.plan.measure_every, self.sweep)
