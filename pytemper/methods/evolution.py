"""A search for graphs: populations that are annealed, then reheated, merged and crossed."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.methods import spacing
from pytemper.methods.annealing import Cooling
from pytemper.methods.base import Method, Plan, Sampler
from pytemper.methods.records import Records
from pytemper.methods.spacing import Floats
from pytemper.models.base import Model, Request, Scales, Space
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

STEPS = 32
REHEATS = (0.25, 0.35, 0.45, 0.55, 0.7)
P = {"first": 32, "grow": 2.0, "cycle": 16, "patience": 1.0, "share": 0.1, "top": 0.8, "k": 3, "cross": 1, "calm": 8, "K": (3, 5, 8), "R": 1, "f": 0.5, "itop": 0.7, "glues": (0.03, 0.12, 0.3)}


@dataclass(frozen=True)
class Evolution(Method):
    """A search: it claims no equilibrium."""

    kind: ClassVar[str] = "evolution"
    searches: ClassVar[bool] = True

    t_min: float | None = None
    t_max: float | None = None

    def __post_init__(self) -> None:
        checks.settle(self, t_min=checks.positive, t_max=checks.positive)
        spacing.check_range(self.t_min, self.t_max)

    def settled(self, model: Model) -> Self:
        if model.lanes == 1:
            raise ValueError(f"evolution runs on a graph, not on a {model.kind}")
        return self

    def ranged(self, scales: Scales) -> Self:
        ends = spacing.settle_range(self.t_min, self.t_max, scales.frozen, scales.hot)
        return replace(self, t_min=ends[0], t_max=ends[1])

    def chains(self, given: int | None, lanes: int = 1) -> int:
        return given or 1

    def measure_every(self, model: Model, sweeps: int) -> int:
        return 64

    def sampler(self, plan: Plan, space: Space, world: World) -> Sampler:
        return _Sampler(plan, space, world)


@dataclass
class Course:
    start: int = 0
    sweeps: int = 32
    arm: int = -1
    cycles: int = 0
    anneal: int = 32
    born: int = 0
    improved: int = 0
    calm: int = 0
    best: float = math.inf
    mean: float = math.inf
    gains: Floats = field(default_factory=lambda: np.zeros(len(REHEATS)))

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
        t_min, t_max = self.plan.method.t_min, self.plan.method.t_max
        spaced: Any = np.linspace if t_max < 50 * t_min else spacing.geometric
        self.steps = [spaced(max(share * t_max, t_min), t_min, STEPS) for share in (*REHEATS, P["top"])]

    def parts(self) -> dict[str, Any]:
        return {"walkers": self.walkers, "trace": self.trace, "course": self.course}

    def rule(self, stop: int) -> Any:
        course = self.course
        return Cooling(self.steps[course.arm], course.sweeps, 1, course.start).rule(self.sweep, stop)

    def next_event(self) -> int:
        return self.course.start + self.course.sweeps

    def on_event(self) -> None:
        walkers, course = self.walkers, self.course
        walkers.descend(self.sweep, 0)
        glue = P["glues"][course.cycles % len(P["glues"])]
        walkers.replace_elite() if course.arm < 0 else walkers.merge_into_elite(glue)
        walkers.refresh()
        mean = walkers.energies().mean()
        if course.arm >= 0:
            course.gains[course.arm] = 0.7 * course.gains[course.arm] + (course.mean - mean) / course.sweeps
        if course.cycles % P["cross"] == 0:
            walkers.cross(1 + course.cycles * 7 % 15, P["share"], glue)
            walkers.refresh()
        if P["K"] and course.cycles > 2:
            for i in range(P["R"]):
                K = P["K"][(course.cycles + i) % len(P["K"])]
                parents = np.random.default_rng([course.cycles, i]).permutation(16)[:K].tolist()
                walkers.recombine(parents, self.sweep + i, int(course.sweeps * P["f"]), P["itop"])
            walkers.refresh()
        energies = walkers.energies()
        self.minima.add(self.sweep, energies.min(keepdims=True)[None])
        course.calm += 1
        if course.arm < 0 or energies.min() < course.best:
            course.best, course.improved, course.calm = energies.min(), self.sweep, 0
        course.mean, course.start, course.cycles = energies.mean(), self.sweep, course.cycles + 1
        age = self.sweep - course.born
        if course.calm > P["calm"] and self.sweep - course.improved > P["patience"] * (course.improved - course.born):
            course.anneal = course.sweeps = int(max(P["grow"] * course.anneal, P.get("a", 0.25) * age))
            course.arm, course.born, course.gains = -1, self.sweep, course.gains * 0
            return
        course.arm = int(course.gains.argmax()) if course.cycles % 2 else course.cycles // 2 % len(REHEATS)
        course.sweeps = max(STEPS, int(P["k"] * math.isqrt(age)), course.anneal // P["cycle"])
