"""Thermal cycling with partial transcription (Moebius et al., 1997 and 1999)."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pytemper.methods import spacing
from pytemper.methods.annealing import Cooling
from pytemper.methods.base import Plan, RangeMethod, Sampler
from pytemper.methods.records import Records
from pytemper.methods.spacing import Floats
from pytemper.models.base import Model, Request, Scales, Space
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

BEST, CHILD = 0, 1
STEPS = 32


@dataclass(frozen=True)
class Reheating(RangeMethod):
    """Reheat the best state to about `t_max`, cool it to `t_min`, and merge the result into it.

    As the run grows, coolings lengthen, and each new state is polished by cycles of its own
    before it is merged. A search: it claims no equilibrium.
    """

    kind: ClassVar[str] = "reheating"
    searches: ClassVar[bool] = True

    def settled(self, model: Model) -> Self:
        if model.lanes > 1:
            raise ValueError(f"reheating takes one walker: use evolution for a {model.kind}")
        if model.samples > 1:
            raise ValueError("reheating takes one sample: use parallel tempering for an ensemble")
        return self

    def ranged(self, scales: Scales) -> Self:
        return self.within(1.5 * scales.frozen, scales.reheat)

    def chains(self, given: int | None, lanes: int = 1) -> int:
        if given not in (None, 1):
            raise ValueError("reheating runs one chain")
        return 1

    def measure_every(self, model: Model, sweeps: int) -> int:
        return 16

    def sampler(self, plan: Plan, space: Space, world: World) -> Sampler:
        return _Sampler(plan, space, world)


@dataclass
class Cycle:
    number: int = 0
    start: int = 0
    shelf: int = BEST  # where its result goes
    polishes: int = 0  # cycles left until the child is merged into the best state

    @property
    def sweeps(self) -> int:
        return max(STEPS, math.isqrt(self.start) // 3)

    def save(self) -> Tree:
        return dict(vars(self))

    def restore(self, tree: Tree) -> None:
        vars(self).update(tree)


class _Sampler(Sampler):
    def request(self) -> Request:
        return replace(super().request(), merging=True)

    def build(self, saved: Tree | None) -> None:
        plan = self.plan
        self.walkers = self.space.walkers(self.request(), self.world)
        self.records = Records(self.walkers, np.ones(1), plan.measure_every, stage=1)
        self.cycle = Cycle()
        t_min, t_max = plan.method.t_min, plan.method.t_max
        shares = self.space.scales.reheats
        self.steps = [spacing.cooling(share * t_max, t_min, STEPS) for share in shares]
        self._ladder = spacing.geometric(t_min, t_max, STEPS)
        if saved is None:
            self.walkers.shelve(BEST)

    @property
    def ladder(self) -> Floats:
        return self._ladder

    def parts(self) -> dict[str, Any]:
        return {"walkers": self.walkers, "trace": self.trace, "cycle": self.cycle}

    def rule(self, stop: int) -> Any:
        cycle = self.cycle
        steps = self.steps[cycle.number % len(self.steps)]
        return Cooling(steps, cycle.sweeps, 1, cycle.start).rule(self.sweep, stop)

    def next_event(self) -> int:
        return self.cycle.start + self.cycle.sweeps

    def _settle(self) -> None:
        self.walkers.settle(self.sweep)
        self.minima.add(self.sweep, np.array(self.walkers.energy[:1, 0]))

    def on_event(self) -> None:
        walkers, cycle = self.walkers, self.cycle
        self._settle()
        polishes = cycle.polishes - 1 if cycle.shelf == CHILD else math.isqrt(cycle.number) // 4
        if cycle.shelf == CHILD:
            walkers.merge(CHILD)
        elif polishes:
            walkers.shelve(CHILD)
        if not polishes:
            walkers.merge(BEST)
        self._settle()
        self.cycle = Cycle(cycle.number + 1, self.sweep, CHILD if polishes else BEST, polishes)
