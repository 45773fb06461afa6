"""Population annealing (Hukushima and Iba, 2003; Machta, 2010), or sequential Monte Carlo.

A pilot population cools beside the independent runs. It alone chooses the temperatures, the
sweeps at each and the tuning of the move, and it is never measured. So the runs follow a schedule
that owes nothing to them, and each one's estimate of Z is unbiased.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.core.method import Plan, WholeRunMethod
from pytemper.core.model import Capability, Model, Scales
from pytemper.core.run import Run
from pytemper.core.streams import generator
from pytemper.kernels.purposes import Purpose
from pytemper.methods import resampling
from pytemper.methods.population_levels import MOST_LEVELS, Levels
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

FIRST_SIZE, SMALLEST_SIZE, LARGEST_SIZE = 256, 16, 2**24
FEWEST_RUNS = 4
RUNS_PER_PILOT_PAIR = 16
SWEEPS_PER_LENGTH = 80  # that a budget of evaluations leaves room for, if it sets the population
MOST_BYTES = 2**30  # no later round takes more
# Decorrelation is judged after these numbers of sweeps. Each is twice the one two places before.
CHECKS = sorted(base << power for base in (2, 3) for power in range(16))


@dataclass(frozen=True)
class PopulationAnnealing(WholeRunMethod):
    """Cools `population` walkers from infinite temperature to `t_min`, resampling at each step.

    It makes the job's `chains` independent runs, 32 by default, and combines them by their
    weights. With no budget, the population doubles until the result is certified. `t_min` is by
    default 1 for a density, and the lowest temperature that is worth sampling for spins.
    """

    kind: ClassVar[str] = "population-annealing"
    extendable: ClassVar[bool] = False
    takes_ensembles: ClassVar[bool] = False
    takes_sweeps: ClassVar[bool] = True
    default_chains: ClassVar[int | None] = 32
    most_rounds: ClassVar[int] = 8

    t_min: float | None = None
    population: int | None = None

    def __post_init__(self) -> None:
        size = partial(checks.whole, low=SMALLEST_SIZE, high=LARGEST_SIZE)
        checks.apply(self, t_min=checks.positive, population=size)

    @property
    def needs(self) -> frozenset[Capability]:
        return frozenset({Capability.POPULATE})

    def with_temperatures(self, scales: Scales) -> Self:
        return replace(self, t_min=self.t_min or scales.cold)

    def result_kind_for(self, model: Model) -> str:
        return f"{model.result_kind} population"

    def run(self, plan: Plan, world: World) -> Run:
        return PopulationRun(plan, world)


@dataclass
class _Step:
    """The present temperature, and the sweeps at it."""

    lead_in: bool
    beta: float = 0.0
    start: int = 0  # the sweep at which the walkers were resampled
    check: int = 0  # the sweep at which the step ends, or is next asked whether it may
    annealed: bool = False  # it was the last, and has ended

    @classmethod
    def restored(cls, tree: Tree, sweep: int, end: float) -> "_Step":
        lead_in, annealed = (bool(stored.whole(tree, n, 0, 1)) for n in ("lead_in", "annealed"))
        beta = float(stored.finite(tree, "beta", (), 0, 1 if lead_in else end))
        check = stored.whole(tree, "check", sweep + (not annealed))
        return cls(lead_in, beta, stored.whole(tree, "start", 0, sweep), check, annealed)


class PopulationRun(Run):
    """A round is one anneal of the pilot and of every run, all in step. They are its rows."""

    def __init__(self, plan: Plan, world: World) -> None:
        super().__init__(plan, world)
        if plan.chains < FEWEST_RUNS or plan.chains % 2:
            raise ValueError(f"{plan.method.kind} needs an even number of chains, and 4 or more")
        if plan.initial_state is not None:
            raise ValueError(f"{plan.method.kind} draws its own walkers: it takes no initial_state")
        self.population = plan.model.population(world)
        self.t_min: float = plan.method.t_min or self.population.cold()
        self.pilots = 2 * -(-plan.chains // RUNS_PER_PILOT_PAIR)
        self.rows, self.doublings = self.pilots + plan.chains, 0
        self.first_size: int = plan.method.population or self._default_size()
        self.earlier: Tree = {}  # the last round's anneal, which is reported until this one ends
        fewest = 4 * self.population.cost(self.cost)
        if plan.evaluations and plan.evaluations < fewest:
            raise ValueError(f"evaluations must be at least {fewest:,} for this population")
        if plan.sweeps and plan.sweeps <= self.population.has_lead_in:
            raise ValueError("sweeps must be at least 2 for this model")

    def _default_size(self) -> int:
        if not self.plan.evaluations:
            return FIRST_SIZE
        sweeps = SWEEPS_PER_LENGTH * self.population.length(1e-4, 1)
        return int(np.clip(self.plan.evaluations / (self.rows * sweeps), SMALLEST_SIZE, 2**16))

    @property
    def size(self) -> int:
        return self.first_size << self.doublings

    @property
    def cost(self) -> int:
        return self.rows * self.size

    # Rounds

    def start(self, saved: Tree | None) -> None:
        self.world.together(partial(self._restore, saved) if saved else self._begin)

    def _arrange(self, lead_in: bool) -> None:
        seed = int(generator(self.plan.seed, Purpose.METHOD, 1, self.doublings).integers(2**63))
        self.population.arrange(seed, self.rows, self.size, self.pilots, lead_in)
        self.levels = Levels(self.plan.chains, self.population)

    def _begin(self) -> None:
        self.began, self.step = self.sweep, _Step(self.population.has_lead_in, start=self.sweep)
        self._arrange(self.step.lead_in)
        self.log_z = self.log_z_hot = self.population.draw((self.plan.evaluations or np.inf) / 2)
        self.families = np.tile(np.arange(self.size), (self.rows, 1))
        self._cool(self.population.energies())

    @property
    def done(self) -> bool:
        return self.step.annealed

    @property
    def at_cap(self) -> bool:
        walkers = 2 * self.cost
        too_long = walkers * (self.sweep - self.began) > self.population.most_work
        too_large = self.population.memory(walkers) > MOST_BYTES
        return self.doublings + 1 >= self.plan.rounds or too_long or too_large

    def next_round(self) -> None:
        self.earlier = self._anneal()
        self.doublings += 1
        self.world.together(self._begin)

    # One step

    @property
    def _end_beta(self) -> float:
        return 1 if self.step.lead_in else 1 / self.t_min

    def _sweeps_left(self) -> int | None:
        """Of the budget, if there is one. A lead-in leaves three quarters for what follows."""
        plan, population = self.plan, self.population
        if plan.evaluations:
            left = (plan.evaluations - population.evaluations) // population.cost(self.cost)
            left -= population.probe_sweeps
        elif plan.sweeps:
            left = plan.sweeps - self.sweep
        else:
            return None
        if self.step.lead_in:
            return max((left + self.sweep * bool(plan.sweeps)) // 4 - self.sweep, 1)
        return max(left, 1)

    def _next_beta(self, energies: Floats) -> float:
        beta, end = self.step.beta, self._end_beta
        steps = min(self._sweeps_left() or MOST_LEVELS, MOST_LEVELS - len(self.levels))
        rise = resampling.next_rise(energies, end - beta)
        if steps > 1 and beta > 0:
            # With too few sweeps left for such steps, take longer ones.
            whole = self.population.length(beta, end)
            while (
                rise < end - beta and self.population.length(beta, beta + rise) * steps < whole / 2
            ):
                rise *= 1.1
        return end if steps <= 1 or rise >= end - beta else beta + rise

    def _cool(self, energies: Floats) -> None:
        """Resample at the next temperature, and plan the sweeps there."""
        step, pilot = self.step, energies[: self.pilots].ravel()
        if pilot.min() == np.inf:
            raise ValueError(f"none of {len(pilot):,} walkers has any weight: raise population")
        beta, before = self._next_beta(pilot), self.sweep - step.start
        energies = self._resample(energies, beta - step.beta)
        step.beta, step.start = beta, self.sweep
        self.origins = self._tracked(energies)
        self.first_watched = self._watched(energies)
        self.displacements = np.zeros((2, self.origins.shape[1]))
        if (left := self._sweeps_left()) is None:
            fewest = max(self.population.sweep_range[0], before / 3)
            step.check = self.sweep + next(n for n in CHECKS if n >= fewest)
        else:
            steps = self.population.length(beta, self._end_beta) / resampling.STEP_LENGTH
            step.check = self.sweep + max(left // (1 + math.ceil(steps)), 1)

    def _resample(self, energies: Floats, rise: float) -> Floats:
        """Resample the pilot as a whole, and each run by itself. Gives the new energies."""
        pilots, size = self.pilots, self.size
        offsets = generator(self.plan.seed, Purpose.METHOD, 0, self.sweep).random(self.rows)
        weights, log_means = resampling.weights_of(energies, rise)
        self.log_z = self.log_z + log_means
        extinct = log_means == -np.inf
        weights[extinct] = 1
        counts = resampling.offspring(weights, offsets, size)
        pilot = resampling.weights_of(energies[:pilots].ravel(), rise)[0]
        counts[:pilots] = resampling.offspring(pilot, offsets[0], pilots * size).reshape(-1, size)
        targets, sources = resampling.copies(counts.ravel())
        parents = np.arange(self.cost).reshape(-1, size)
        parents.flat[targets] = sources
        # A run that has died out weighs nothing from now on, but its walkers must be valid.
        extinct[:pilots] = False
        parents[extinct] = parents[0]
        targets = np.flatnonzero(parents.ravel() != np.arange(self.cost))
        self.population.copy(targets, parents.ravel()[targets])
        self.families = self.families.ravel()[parents]
        return energies.ravel()[parents]

    def _tracked(self, energies: Floats) -> Floats:
        pilot, positions = energies[: self.pilots].reshape(-1, 1), self.population.positions()
        return pilot if positions is None else np.hstack([pilot, positions])

    def _watched(self, energies: Floats) -> Floats:
        """Each row's mean energy, and its mean depth below the pilot's first percentile.

        Sweeps keep both in equilibrium. The second shows a few walkers falling into a new valley.
        """
        low = np.sort(self.origins[:, 0])[len(self.origins) // 100]
        return np.column_stack([energies.mean(1), np.maximum(low - energies, 0).mean(1)])

    def _next_check(self, energies: Floats) -> int | None:
        """When to ask again whether this step has had enough sweeps; None if it has."""
        sweeps = self.sweep - self.step.start
        if self.plan.sweeps or self.plan.evaluations or sweeps >= self.population.sweep_range[1]:
            return None
        now = resampling.displacements(self.origins, self._tracked(energies))
        if resampling.is_decorrelated(now, self.displacements[0], sweeps):
            return None
        self.displacements = np.array([self.displacements[1], now])
        return self.step.start + next(n for n in CHECKS if n > sweeps)

    def _check(self) -> None:
        step, energies = self.step, self.population.energies()
        if check := self._next_check(energies):
            step.check = check
            return
        if step.lead_in and step.beta == 1:
            self.population.end_lead_in()
            step.lead_in, step.beta, self.log_z_hot = False, 0.0, self.log_z
            energies = self.population.energies()
        elif not step.lead_in:
            step.annealed = step.beta == self._end_beta
            temperature = self.t_min if step.annealed else 1 / step.beta
            self.levels.add(
                temperature,
                self.sweep,
                energies,
                log_z=self.log_z,
                family_sizes=resampling.family_sizes(self.families),
                drifts=(self._watched(energies) - self.first_watched) / temperature,
            )
        if step.annealed:
            self.population.probe(step.beta, self.plan.evaluations or np.inf)
        else:
            self._cool(energies)

    def advance(self, stop: int) -> bool:
        def work() -> None:
            while self.sweep < stop and not self.done:
                start, end = self.sweep, min(stop, self.step.check)
                self.population.sweep(self.step.beta, start, end)
                self.sweep = end
                if end == self.step.check:
                    self._check()

        self.world.together(work)
        return False

    # Checkpoints

    def _anneal(self) -> Tree:
        """What a result needs of this round."""
        return {
            "pilots": self.pilots,
            "log_z_hot": self.log_z_hot,
            "families": self.families.astype(np.min_scalar_type(self.size)),
            "levels": self.levels.save(),
            "walkers": self.population.save_walkers(),
        }

    def save(self) -> Tree:
        step = {name: value + 0 for name, value in vars(self.step).items()}
        step |= {"log_z": self.log_z, "first_watched": self.first_watched}
        step |= {"origins": self.origins, "displacements": self.displacements}
        tree = {
            "sweep": self.sweep,
            "round": {"start": self.began, "doublings": self.doublings},
            "step": step,
            "anneal": self._anneal(),
            "space": self.population.save(),
        }
        return tree | ({"earlier": self.earlier} if self.earlier and not self.done else {})

    def _restore(self, tree: Tree) -> None:
        round_, step, anneal = (tree.get(name, {}) for name in ("round", "step", "anneal"))
        self.sweep = stored.whole(tree, "sweep", 0, self.plan.sweeps or 2**44)
        self.began = stored.whole(round_, "start", 0, self.sweep)
        self.doublings = stored.whole(round_, "doublings", 0, self.plan.rounds - 1)
        self.step = _Step.restored(step, self.sweep, 1 / self.t_min)
        families = stored.array(anneal, "families", (self.rows, self.size), 0, self.size - 1)
        self.families = families.astype(np.int64)
        self._arrange(self.step.lead_in and self.population.has_lead_in)
        self.population.restore(tree.get("space", {}), anneal.get("walkers", {}))
        self.levels.restore(anneal.get("levels", {}))
        self.log_z = stored.array(step, "log_z", (self.rows,))
        self.log_z_hot = stored.array(anneal, "log_z_hot", (self.rows,))
        self.first_watched = stored.finite(step, "first_watched", (self.rows, 2))
        shape = self._tracked(np.zeros((self.rows, self.size))).shape
        self.origins = stored.finite(step, "origins", shape)
        self.displacements = stored.finite(step, "displacements", (2, shape[1]))
        self.earlier = _read(tree.get("earlier", {}))

    # The rest of a `Run`

    def useful_ranks(self) -> int:
        return self.world.size if self.population.shares_evaluations else 1

    def memory(self) -> int:
        return self.population.memory(self.cost) + 200 * self.cost

    def result_memory(self) -> int:
        return 0

    @property
    def layout(self) -> dict[str, Any]:
        return {"layout": "one population", "ranks_used": self.world.size}

    @property
    def tuning(self) -> bool:
        return False

    @property
    def end(self) -> int | None:
        return self.plan.sweeps


def _read(tree: Tree) -> Tree:
    """A copy in memory of what may still be in a file."""
    return {
        name: _read(leaf) if isinstance(leaf, dict) else np.array(leaf) if np.shape(leaf) else leaf
        for name, leaf in tree.items()
    }
