"""Simulated tempering (Marinari and Parisi, 1992) that finds its own ladder and weights."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.kernels import compiled
from pytemper.methods import spacing
from pytemper.methods.base import Plan, Sampler
from pytemper.methods.ladder import LadderMethod, LadderSampler
from pytemper.methods.records import Records, free_energy_steps
from pytemper.methods.spacing import Floats
from pytemper.models.base import Model, Request, Space, Walkers
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

ROUNDS = 64
RESPACE_ROUND = 6
FORGETTING = slice(12, 49, 6)  # rounds that start afresh if a level is still starved
FARTHEST = 3.0  # that a guessed step of the weights may be from a measured one


@dataclass(frozen=True)
class SimulatedTempering(LadderMethod):
    """One walker that steps along a ladder of temperatures every `move_every` sweeps.

    The walk keeps its direction until a step is rejected. If `reversible`, it is the 1992
    paper's instead, with the weights and the Hastings factor at the ends that the paper left out.
    For a density, `quick_draws` standard normal draws give the weights to start from.
    """

    kind: ClassVar[str] = "simulated-tempering"
    step: ClassVar[float] = 1.2

    _: KW_ONLY
    move_every: int = 1
    reversible: bool = False
    quick_draws: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.settle(self, move_every=checks.whole, reversible=checks.flag)
        checks.settle(self, quick_draws=partial(checks.whole, high=2**24))

    def settled(self, model: Model) -> Self:
        self.refuse_ensemble(model)
        if self.quick_draws and model.kind != "density":
            raise ValueError("quick_draws applies only to a density")
        return self

    def tune_sweeps(self, sweeps: int) -> int:
        """The weights' errors and the noise in the occupancy both come from counting trips."""
        return sweeps * 9 // 20

    def measure_every(self, model: Model, sweeps: int) -> int:
        return max(self.move_every, super().measure_every(model, sweeps))

    def log_occupancy(self, levels: int) -> Floats:
        """The wanted share of time at each level, up to a factor."""
        return np.zeros(levels)

    def sampler(self, plan: Plan, space: Space, world: World) -> Sampler:
        return _Sampler(plan, space, world)


class Weights:
    """The log weights of the levels, and each chain's place and direction on them.

    The weight that evens out occupancy is beta F. Its step over each gap is estimated from the
    records, and pooled with an earlier guess.
    """

    def __init__(self, walkers: Walkers, wanted: Floats) -> None:
        self.walkers, self.wanted = walkers, wanted
        self.values = wanted.copy()
        self.guessed = np.zeros(len(wanted) - 1)  # the steps
        self.push = np.zeros(len(wanted))
        self.trust = np.zeros(1)  # the guess counts as this many measurements a level
        self.direction = np.ones(walkers.chains, np.int8)

    def guess(self, steps: Floats, trust: float) -> None:
        self.guessed, self.trust[0] = steps, trust
        self._integrate(steps)

    def _integrate(self, steps: Floats) -> None:
        self.values = self.wanted + np.concatenate([[0], np.cumsum(steps)])

    def steps(self, records: Records) -> Floats:
        visits, bridges = records.counts.sum(0), map(records.means, ("to_colder", "to_hotter"))
        bridged = free_energy_steps(1 / records.temperatures[:, None], records.origins, *bridges)
        seen = np.minimum(visits[:-1], visits[1:])
        share = seen / (seen + self.trust + 1e-9)
        # A guess far from what one side of a gap has seen would keep the walker on that side.
        energies, widths = records.mean_energies(), np.diff(1 / records.temperatures)
        one_sided = widths * np.where(visits[:-1] > visits[1:], energies[:-1], energies[1:])
        measured = np.where(seen > 0, bridged[:, 0], one_sided)
        guessed = np.fmin(np.fmax(self.guessed, measured - FARTHEST), measured + FARTHEST)
        return guessed + share * np.nan_to_num(bridged[:, 0] - guessed)

    def update(self, records: Records, exploring: bool) -> None:
        """If `exploring`, also favour the levels that have been seen less than is wanted."""
        self._integrate(self.steps(records))
        if exploring:
            visits = records.counts.sum(0) / compiled.exps(self.wanted)
            # A level that stays starved is pushed ever harder, until it has enough data to go by.
            self.push = np.where(visits < visits.mean() / 20, 1.15 * self.push + 0.5, 0)
            self.values += self.push - compiled.logs(visits + visits.mean() / 100 + 1)

    def save(self) -> Tree:
        return {name: np.array(values) for name, values in self._arrays().items()}

    def restore(self, tree: Tree) -> None:
        for name, values in self._arrays().items():
            values[:] = tree[name]

    def _arrays(self) -> dict[str, Any]:
        names = ("values", "guessed", "push", "trust", "direction")
        return {"level": np.asarray(self.walkers.level), **{n: getattr(self, n) for n in names}}


def _integrated(ladder: Floats, betas: Floats, energies: Floats) -> Floats:
    """The steps of beta F along a ladder, from the mean energies at some falling betas."""
    knots = np.union1d(-1 / ladder, -betas)
    values = spacing.interpolate(knots, -betas, energies)
    integral = np.concatenate([[0], np.cumsum(np.diff(knots) * (values[:-1] + values[1:]) / 2)])
    return -np.diff(integral[np.searchsorted(knots, -1 / ladder)])


class _Sampler(LadderSampler):
    def request(self) -> Request:
        return replace(super().request(), paired=False)

    def round_ends(self) -> list[float]:
        return [(i + 1) / ROUNDS for i in range(ROUNDS)]

    def spaced(self, temperatures: Floats, lengths: Floats) -> Floats:
        """Closer at the cold end, where the walker is slow and its weights are hardest to learn."""
        coldness = 1 - (np.cumsum(lengths) - lengths / 2) / max(lengths.sum(), 1e-300)
        return super().spaced(temperatures, lengths * (0.6 + 0.9 * coldness))

    def renew_weights(self, temperatures: Floats) -> None:
        self.renew(temperatures)
        self.weights = Weights(self.walkers, self.plan.method.log_occupancy(len(temperatures)))

    def build(self, saved: Tree | None) -> None:
        super().build(saved)
        if saved is None and not self.surveying:
            self._guess_quickly()

    def begin(self, temperatures: Floats, survey: Records | None) -> None:
        if survey is None:
            self.walkers = self.space.walkers(self.request(), self.world)
        self.renew_weights(temperatures)
        if survey is not None:
            # Its walker lagged behind equilibrium, so its measurements count for less.
            trust = survey.counts.sum() / len(temperatures) / self.plan.measure_every / 4
            steps = _integrated(temperatures, 1 / survey.temperatures, survey.mean_energies(1))
            self.weights.guess(steps, trust)
            self._guess_quickly()

    def _guess_quickly(self) -> None:
        if draws := self.plan.method.quick_draws:
            self.weights.guess(-np.diff(self.space.guess_log_z(self.ladder, draws)), 1)

    def tune(self) -> None:
        last = self.sweep == self.plan.tune_sweeps
        visits = self.records.counts.sum(0)
        due = len(self.rounds) == ROUNDS and self.sweep == self.rounds[RESPACE_ROUND]
        # Across a wide gap, the variances at its ends say little.
        fine = len(visits) > 2 and (self.ladder[1:] < 1.5 * self.ladder[:-1]).all()
        if due and fine and not self.plan.method.temperatures and visits.min() > 100:
            self._respace()
        elif self.sweep in self.rounds[FORGETTING] and visits.min() < visits.mean() / 10:
            # What was seen out of equilibrium, in one valley, would outweigh all that follows.
            self.weights.update(self.records, exploring=True)
            steps = np.diff(self.weights.values - self.weights.wanted)
            self.renew_weights(self.ladder)
            self.weights.guess(steps, 1)
        else:
            self.weights.update(self.records, exploring=not last)

    def _respace(self) -> None:
        """Space the levels again, now by the energy's variance, which no sharp peak escapes."""
        old, mean = self.records, self.records.means("x")[:, 0]
        betas, spread = 1 / self.ladder, np.sqrt(np.maximum(old.means("x2")[:, 0] - mean * mean, 0))
        ladder = self.spaced(self.ladder, (spread[:-1] + spread[1:]) / 2 * -np.diff(betas))
        level = np.asarray(self.walkers.level)
        level[:] = np.abs(ladder - old.temperatures[level][..., None]).argmin(-1)
        energies = self.weights.steps(old) / np.diff(betas)
        self.renew_weights(ladder)
        steps = _integrated(ladder, (betas[:-1] + betas[1:]) / 2, energies)
        self.weights.guess(steps, old.counts.sum() / len(ladder))

    def parts(self) -> dict[str, Any]:
        return super().parts() | ({} if self.surveying else {"weights": self.weights})

    def ladder_rule(self) -> Any:
        method, weights = self.plan.method, self.weights
        self._walk = compiled.LevelWalk(
            *(1 / self.records.temperatures, method.move_every, weights.values),
            *(weights.direction, method.reversible),
            **self.traffic.arrays(),
        )
        self._walk.pause_from = self.next_quench()
        return self._walk

    def on_event(self) -> None:
        surveyed = self.sweep == self.survey.sweeps
        if self.plan.model.quenches and (surveyed or self._walk.paused):
            self.quench()
        super().on_event()
