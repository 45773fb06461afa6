"""Sampling at one temperature (Metropolis et al., 1953; Hastings, 1970)."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.core.method import Method, Plan
from pytemper.core.model import Landscape, Scales
from pytemper.core.sampler import NEVER, Sampler
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree


@dataclass(frozen=True)
class Metropolis(Method):
    """Plain sweeps at `temperature`: by default 1 for a density, and where spins mix fast."""

    kind: ClassVar[str] = "metropolis"

    temperature: float | None = None

    def __post_init__(self) -> None:
        checks.apply(self, temperature=checks.positive)

    @property
    def title(self) -> str:
        return "Metropolis"

    def with_temperatures(self, scales: Scales) -> Self:
        return replace(self, temperature=self.temperature or scales.plain)

    def tune_sweeps(self, sweeps: int) -> int:
        """A short burn-in: sums are centred on the first energy measured, which must be typical."""
        return min(sweeps // 16, 1000)

    def sampler(self, plan: Plan, landscape: Landscape, world: World) -> Sampler:
        return _Sampler(plan, landscape, world)


class _Sampler(Sampler):
    def build(self, saved: Tree | None) -> None:
        self.make_walkers(self.request())
        self.on_event()

    def next_event(self) -> int:
        return self.round.tuned_at if self.tuning else NEVER

    def on_event(self) -> None:
        self.begin_records(np.array([self.plan.method.temperature]))
