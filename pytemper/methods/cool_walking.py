"""Cool walking (Brown and Head-Gordon, 2003), in a form that keeps both walkers in equilibrium."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from pytemper import checks
from pytemper.core.arrays import Floats
from pytemper.core.method import Plan
from pytemper.core.model import Capability, Landscape
from pytemper.core.records import Records
from pytemper.core.sampler import Sampler
from pytemper.core.walkers import Request
from pytemper.kernels import numerics, rules
from pytemper.kernels.core import Rule
from pytemper.methods.ladder import LadderMethod, LadderSampler, stored_ladder
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

MOST_TUNED_LEVELS = 2048


@dataclass(frozen=True)
class CoolWalking(LadderMethod):
    """A cold and a hot walker, which jump into each other's place along a ladder.

    Every `move_every` sweeps a jump starts with `jump_probability`; by default, so often that
    jumps take half of the time. It cools a copy of the hot walker, and stops at each level with
    `stop_probability`. Its sweeps are not counted in `sweeps`. Only the ends are measured.
    """

    kind: ClassVar[str] = "cool-walking"
    bridges: ClassVar[bool] = False
    takes_ensembles: ClassVar[bool] = False

    _: KW_ONLY
    move_every: int = 1
    jump_probability: float | None = None
    stop_probability: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        chance = partial(checks.real, low=0, high=1)
        checks.apply(
            self, move_every=checks.whole, jump_probability=chance, stop_probability=chance
        )

    @property
    def needs(self) -> set[Capability]:
        return {Capability.EXCHANGE, Capability.STASH}

    def width(self, levels: int) -> int:
        return 4

    def levels_for(self, length: float) -> int:
        """The variance of a jump's log odds is about twice length^2 over the levels."""
        return self.levels or min(max(math.ceil(2 * length * length), 4), MOST_TUNED_LEVELS)

    def tune_sweeps(self, sweeps: int) -> int:
        return sweeps // 8

    def sampler(self, plan: Plan, landscape: Landscape, world: World) -> Sampler:
        return _Sampler(plan, landscape, world)


class _Sampler(LadderSampler):
    _ladder: Floats

    def request(self) -> Request:
        return replace(super().request(), rungs=2, paired=False, stashing=True)

    def needs_survey(self) -> bool:
        return not self.plan.method.temperatures

    def stage_ends(self) -> list[float]:
        return [1]

    def begin(self, temperatures: Floats, survey: Records | None) -> None:
        self._ladder = temperatures
        self.make_walkers(self.request())
        self.walkers.energies()
        self.renew(temperatures[[0, -1]])

    def tune(self) -> None:
        pass

    @property
    def ladder(self) -> Floats:
        return super().ladder if self.surveying else self._ladder

    @property
    def cost(self) -> int:
        return super().cost * len(self.ladder)

    def saved_ladder(self, saved: Tree) -> Floats:
        return stored_ladder(saved, "ladder")

    def save(self) -> Tree:
        return super().save() | {"ladder": self.ladder}

    def ladder_rule(self) -> Rule:
        method = self.plan.method
        starts = method.jump_probability
        starts = min(1, method.move_every / len(self.ladder)) if starts is None else starts
        chances = np.maximum([starts, 1 - method.stop_probability], 1e-300)
        start, stop = -numerics.logs(chances)
        return rules.CoolJumps(
            1 / self.ladder, method.move_every, self.move, start, stop, **self.traffic.arrays()
        )
