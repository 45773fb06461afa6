"""Sampling at one temperature (Metropolis et al., 1953)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.kernels import compiled
from pytemper.methods.base import NEVER, Method, Plan, Sampler
from pytemper.methods.records import Records
from pytemper.models.base import Model
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree


@dataclass(frozen=True)
class Metropolis(Method):
    """Plain sweeps at `temperature`; by default, one at which the model mixes fast."""

    kind: ClassVar[str] = "metropolis"

    temperature: float | None = None

    def __post_init__(self) -> None:
        checks.settle(self, temperature=checks.positive)

    def settled(self, model: Model) -> Self:
        return replace(self, temperature=self.temperature or model.scales.hot)

    def tune_sweeps(self, sweeps: int) -> int:
        """Sums are taken about the first energy measured, which must not be that of a wild start."""
        return min(sweeps // 16, 1000)

    def sampler(self, plan: Plan, world: World) -> Sampler:
        return _Sampler(plan, world)


class _Sampler(Sampler):
    def build(self, saved: Tree | None) -> None:
        plan = self.plan
        self.walkers = plan.model.walkers(plan.method.request(plan), self.world)
        self.on_event()

    def next_event(self) -> int:
        return self.plan.tune_sweeps if self.sweep < self.plan.tune_sweeps else NEVER

    def on_event(self) -> None:
        temperatures = np.array([self.plan.method.temperature])
        self.records = Records(self.walkers, temperatures, self.plan.measure_every, self.sweep)

    def rule(self, stop: int) -> Any:
        return compiled.Rule(1 / self.records.temperatures)
