"""The search for graphs: a population that is annealed, then reheated, merged and recombined."""

import math
from dataclasses import dataclass, field, replace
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

STEPS = 32
# Shares of `t_max` that a cycle may reheat to. A fresh population starts from the last.
REHEATS = (0.25, 0.35, 0.45, 0.55, 0.7, 0.8)
FRESH = len(REHEATS) - 1
# Merges cut clusters at bonds under these shares of the local field, in turn.
GLUES = (0.03, 0.12, 0.3)
# A crossing takes no larger cluster than this share of the nodes, so that walkers stay distinct.
CROSSED = 0.1
PATIENCE = 8  # cycles


@dataclass(frozen=True)
class Evolution(RangeMethod):
    """Each of `chains` populations has an elite state for each of a graph's 16 lanes.

    A cycle reheats and cools every elite state, merges the result into it (Moebius et al., 1999),
    gives it the small good clusters of another, and anneals the blocks of spins that all of them
    agree on (Houdayer and Martin, 2001). Half of the cycles reheat to the temperature that has
    lately gained most. A stalled population is replaced by one annealed for longer. A search: it
    claims no equilibrium.
    """

    kind: ClassVar[str] = "evolution"
    searches: ClassVar[bool] = True

    def settled(self, model: Model) -> Self:
        if model.lanes == 1:
            raise ValueError(f"evolution runs on a graph, not on a {model.kind}")
        return self

    def ranged(self, scales: Scales) -> Self:
        return self.within(scales.frozen, scales.hot)

    def chains(self, given: int | None, lanes: int = 1) -> int:
        return given or 1

    def measure_every(self, model: Model, sweeps: int) -> int:
        return STEPS

    def sampler(self, plan: Plan, space: Space, world: World) -> Sampler:
        return _Sampler(plan, space, world)


@dataclass
class Course:
    """The present cycle, and what the population has done. Times are in sweeps."""

    cycle: int = 0
    start: int = 0
    sweeps: int = STEPS
    reheat: int = FRESH
    gains: Floats = field(default_factory=lambda: np.zeros(FRESH))  # per sweep, by reheat
    born: int = 0
    annealed_for: int = STEPS
    improved: int = 0
    idle_cycles: int = 0
    lowest: float = math.inf
    mean: float = math.inf

    def note_gain(self, mean: float) -> None:
        if self.reheat != FRESH:
            gain = (self.mean - mean) / self.sweeps
            self.gains[self.reheat] = 0.7 * self.gains[self.reheat] + gain

    def go_on(self, sweep: int, energies: Floats) -> None:
        self.cycle, self.start, self.mean = self.cycle + 1, sweep, float(energies.mean())
        self.idle_cycles += 1
        if energies.min() < self.lowest:
            self.lowest, self.improved, self.idle_cycles = float(energies.min()), sweep, 0
        age = sweep - self.born
        if self.idle_cycles > PATIENCE and sweep - self.improved > age / 2:
            self.annealed_for = self.sweeps = max(2 * self.annealed_for, age // 4)
            self.reheat, self.born, self.lowest, self.gains = FRESH, sweep, math.inf, 0 * self.gains
        else:
            self.reheat = int(self.gains.argmax()) if self.cycle % 2 else self.cycle // 2 % FRESH
            self.sweeps = max(STEPS, 3 * math.isqrt(age), self.annealed_for // 16)

    def save(self) -> Tree:
        return dict(vars(self))

    def restore(self, tree: Tree) -> None:
        vars(self).update(tree)


class _Sampler(Sampler):
    walkers: Any

    def request(self) -> Request:
        chains = self.plan.chains * self.plan.model.lanes
        return replace(super().request(), chains=chains, paired=False, merging=True)

    def build(self, saved: Tree | None) -> None:
        self.walkers = self.space.walkers(self.request(), self.world)
        self.records = Records(self.walkers, np.ones(1), self.plan.measure_every, stage=1)
        self.course = Course()

    def parts(self) -> dict[str, Any]:
        return {"walkers": self.walkers, "trace": self.trace, "course": self.course}

    def rule(self, stop: int) -> Any:
        course, method = self.course, self.plan.method
        steps = spacing.cooling(REHEATS[course.reheat] * method.t_max, method.t_min, STEPS)
        return Cooling(steps, course.sweeps, 1, course.start).rule(self.sweep, stop)

    def next_event(self) -> int:
        return self.course.start + self.course.sweeps

    def on_event(self) -> None:
        walkers, course = self.walkers, self.course
        glue = GLUES[course.cycle % len(GLUES)]
        walkers.end_cooling(course.cycle, course.sweeps)
        if course.reheat == FRESH and (course.cycle or self.plan.initial_state is None):
            walkers.replace_elite()
        else:
            walkers.merge_into_elite(glue)
        course.note_gain(walkers.energies().mean())
        walkers.cross(1 + 7 * course.cycle % 15, CROSSED, glue)
        if course.cycle > 1:
            t_min = self.plan.method.t_min
            walkers.recombine(
                course.cycle, course.sweeps // 2, lambda t, n: spacing.cooling(t, t_min, n)
            )
        energies = walkers.energies()
        self.minima.add(self.sweep, energies.min(keepdims=True)[None])
        course.go_on(self.sweep, energies)
