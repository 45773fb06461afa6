"""Thermal cycling with partial transcription (Moebius et al., 1997 and 1999)."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.core.method import Plan
from pytemper.core.model import Capability, Landscape, Model, Scales
from pytemper.core.sampler import Sampler
from pytemper.core.search import BEST, CHILD
from pytemper.methods import spacing
from pytemper.methods.cycles import STEPS, Cycle, CycleSampler, SearchMethod
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree


@dataclass(frozen=True)
class Reheating(SearchMethod):
    """Reheat the best state to about `t_max`, cool it to `t_min`, and merge the result into it.

    As the run grows, coolings lengthen, and each new state is polished by cycles of its own
    before it is merged. A search: it claims no equilibrium.
    """

    kind: ClassVar[str] = "reheating"

    @property
    def title(self) -> str:
        return "reheating with merges"

    @property
    def needs(self) -> set[Capability]:
        return {Capability.MERGE}

    @property
    def scale_free(self) -> bool:
        return self.t_min is None and self.t_max is None

    def with_temperatures(self, scales: Scales) -> Self:
        return self.within(1.5 * scales.frozen, scales.reheat)

    def replica_count(self, chains: int | None, lanes: int = 1) -> int:
        if chains not in (None, 1):
            raise ValueError("reheating runs one chain")
        return 1

    def measure_every(self, model: Model, sweeps: int) -> int:
        return 16

    def sampler(self, plan: Plan, landscape: Landscape, world: World) -> Sampler:
        return _Sampler(plan, landscape, world)


@dataclass
class _Cycle(Cycle):
    place: int = field(default=BEST, metadata={"most": CHILD})  # where its result goes
    polishes: int = 0  # cycles left until the child is merged into the best state


class _Sampler(CycleSampler):
    cycle: _Cycle

    def build(self, saved: Tree | None) -> None:
        super().build(saved)
        self.cycle = _Cycle()
        self._ladder = spacing.geometric(self.plan.method.t_min, self.plan.method.t_max, STEPS)
        self._reheats = self.landscape.scales.reheats
        if saved is None:
            self.search.keep(BEST)

    @property
    def ladder(self) -> Floats:
        return self._ladder

    @property
    def cycle_sweeps(self) -> int:
        return max(STEPS, math.isqrt(self.cycle.start) // 3)

    @property
    def reheat(self) -> float:
        return self._reheats[self.cycle.number % len(self._reheats)]

    def _descend(self) -> None:
        self.search.descend(self.sweep)
        self.minima.add(self.sweep, np.array(self.walkers.energy[:1, 0]))

    def on_event(self) -> None:
        search, cycle = self.search, self.cycle
        self._descend()
        polishes = cycle.polishes - 1 if cycle.place == CHILD else math.isqrt(cycle.number) // 4
        if cycle.place == CHILD:
            search.merge(CHILD)
        elif polishes:
            search.keep(CHILD)
        if not polishes:
            search.merge(BEST)
        self._descend()
        self.cycle = _Cycle(cycle.number + 1, self.sweep, CHILD if polishes else BEST, polishes)
