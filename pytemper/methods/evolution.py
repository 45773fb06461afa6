"""The search for graphs: a population that is annealed, then reheated, merged and recombined."""

import math
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.core.method import Plan
from pytemper.core.model import Capability, Landscape, Model, Scales
from pytemper.core.sampler import Sampler
from pytemper.core.walkers import Request
from pytemper.methods.cycles import STEPS, Cycle, CycleSampler, SearchMethod
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

# Shares of `t_max` that a cycle may reheat to. A fresh population starts from the last.
REHEATS = (0.25, 0.35, 0.45, 0.55, 0.7, 0.8)
FRESH = len(REHEATS) - 1
PATIENCE = 8  # cycles without a new lowest energy, before the population may be replaced


@dataclass(frozen=True)
class Evolution(SearchMethod):
    """Each of `chains` populations has an elite state for each of a graph's 16 lanes.

    A cycle reheats and cools every elite state, merges the result into it (Moebius et al., 1999),
    gives it the small good clusters of another, and anneals the blocks of spins that all of them
    agree on (Houdayer and Martin, 2001). Half of the cycles reheat to the temperature that has
    lately gained most. A stalled population is replaced by one annealed for longer. A search: it
    claims no equilibrium.
    """

    kind: ClassVar[str] = "evolution"
    chain_per_rank: ClassVar[bool] = True

    @property
    def title(self) -> str:
        return "evolution with merges"

    @property
    def needs(self) -> set[Capability]:
        return {Capability.EVOLVE}

    def with_temperatures(self, scales: Scales) -> Self:
        return self.within(scales.frozen, scales.hot)

    def replica_count(self, chains: int | None, lanes: int = 1) -> int:
        return chains or 1

    def measure_every(self, model: Model, sweeps: int) -> int:
        return STEPS

    def sampler(self, plan: Plan, landscape: Landscape, world: World) -> Sampler:
        return _Sampler(plan, landscape, world)


@dataclass
class _Cycle(Cycle):
    """With the history of the population. Times are in sweeps."""

    sweeps: int = STEPS
    reheat: int = field(default=FRESH, metadata={"most": FRESH})  # its place in REHEATS
    # For each reheat, a running mean of how fast it has lowered the mean energy.
    gains: Floats = field(default_factory=lambda: np.zeros(FRESH))
    born: int = 0  # when the population was last replaced
    annealed_for: int = STEPS  # the length of its first cooling
    improved: int = 0  # when its lowest energy last fell
    idle_cycles: int = 0  # since then
    lowest: float = math.inf
    mean: float = math.inf

    def note_gain(self, mean: float) -> None:
        if self.reheat != FRESH:
            gain = (self.mean - mean) / self.sweeps
            self.gains[self.reheat] = 0.7 * self.gains[self.reheat] + gain

    def begin_next(self, sweep: int, energies: Floats) -> None:
        self.number, self.start, self.mean = self.number + 1, sweep, float(energies.mean())
        self.idle_cycles += 1
        if energies.min() < self.lowest:
            self.lowest, self.improved, self.idle_cycles = float(energies.min()), sweep, 0
        age = sweep - self.born
        if self.idle_cycles > PATIENCE and sweep - self.improved > age / 2:
            self.annealed_for = self.sweeps = max(2 * self.annealed_for, age // 4)
            self.reheat, self.born, self.lowest, self.gains = FRESH, sweep, math.inf, 0 * self.gains
        else:
            self.reheat = int(self.gains.argmax()) if self.number % 2 else self.number // 2 % FRESH
            self.sweeps = max(STEPS, 3 * math.isqrt(age), self.annealed_for // 16)


class _Sampler(CycleSampler):
    cycle: _Cycle

    def request(self) -> Request:
        return replace(super().request(), replicas=self.plan.chains * self.plan.model.traits.lanes)

    def build(self, saved: Tree | None) -> None:
        super().build(saved)
        self.cycle = _Cycle()

    @property
    def cycle_sweeps(self) -> int:
        return self.cycle.sweeps

    @property
    def reheat(self) -> float:
        return REHEATS[self.cycle.reheat]

    def on_event(self) -> None:
        search, cycle = self.search, self.cycle
        # The first cycle merges into the user's initial states, so that none is lost.
        fresh = cycle.reheat == FRESH and (cycle.number > 0 or self.plan.initial_state is None)
        search.select(cycle.number, cycle.sweeps, replace=fresh)
        cycle.note_gain(float(search.elite_energies().mean()))
        search.cross(cycle.number, cycle.sweeps, self.plan.method.t_min)
        energies = search.elite_energies()
        self.minima.add(self.sweep, energies.min(keepdims=True)[None])
        cycle.begin_next(self.sweep, energies)
