"""Simulated tempering (Marinari and Parisi, 1992) that finds its own ladder and weights."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.kernels import compiled
from pytemper.methods import spacing
from pytemper.methods.base import Plan, Sampler
from pytemper.methods.ladder import LadderMethod, LadderSampler
from pytemper.methods.records import Records, free_energy_steps
from pytemper.methods.spacing import Floats
from pytemper.models.base import Model, Request, Walkers
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

ROUNDS = 64
RESPACE_ROUND = 6


@dataclass(frozen=True)
class SimulatedTempering(LadderMethod):
    """One walker that steps along a ladder of temperatures every `move_every` sweeps.

    The walk keeps its direction until a step is rejected. If `reversible`, it is the 1992
    paper's instead, with the weights and the Hastings factor at the ends that the paper left out.
    """

    kind: ClassVar[str] = "simulated-tempering"
    step: ClassVar[float] = 1.2

    _: KW_ONLY
    move_every: int = 1
    reversible: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.settle(self, move_every=checks.whole, reversible=checks.flag)

    def settled(self, model: Model) -> Self:
        if model.samples > 1:
            raise ValueError(
                "simulated tempering takes one sample, since each needs its own weights: "
                "use parallel tempering for an ensemble"
            )
        return super().settled(model)

    def tune_sweeps(self, sweeps: int) -> int:
        return sweeps * 2 // 5

    def measure_every(self, model: Model, sweeps: int) -> int:
        return self.move_every

    def request(self, plan: Plan) -> Request:
        return replace(super().request(plan), paired=False)

    def sampler(self, plan: Plan, world: World) -> Sampler:
        return _Sampler(plan, world)


class Weights:
    """The log weights of the levels, and each chain's place and direction on them.

    The weight that evens out occupancy is beta F. Its step over each gap is estimated from the
    records, and pooled with an earlier guess.
    """

    def __init__(self, walkers: Walkers, levels: int) -> None:
        self.walkers = walkers
        self.values = np.zeros(levels)
        self.energies = np.zeros(levels)  # the guess at each level's mean energy
        self.trust = np.zeros(1)  # the guess counts as this many measurements a level
        self.direction = np.ones(walkers.chains, np.int8)

    def guess(self, temperatures: Floats, known: Floats, energies: Floats, trust: float) -> None:
        self.energies = spacing.interpolate(-1 / temperatures, -1 / known, energies)
        self.trust[0] = trust
        self._integrate(self._guessed_steps(temperatures))

    def _guessed_steps(self, temperatures: Floats) -> Floats:
        return np.diff(1 / temperatures) * (self.energies[:-1] + self.energies[1:]) / 2

    def _integrate(self, steps: Floats) -> None:
        self.values = np.concatenate([[0], np.cumsum(steps)])

    def pooled_energies(self, records: Records) -> Floats:
        visits = records.counts.sum(0)
        share = visits / (visits + self.trust + 1e-9)
        return self.energies + share * np.nan_to_num(records.mean_energies() - self.energies)

    def update(self, records: Records, exploring: bool) -> None:
        """If `exploring`, also favour the levels that have been seen least."""
        visits, bridges = records.counts.sum(0), map(records.means, ("to_colder", "to_hotter"))
        bridged = free_energy_steps(1 / records.temperatures[:, None], records.origins, *bridges)[
            :, 0
        ]
        steps = self._guessed_steps(records.temperatures)
        seen = np.minimum(visits[:-1], visits[1:])
        self._integrate(steps + seen / (seen + self.trust + 1e-9) * np.nan_to_num(bridged - steps))
        if exploring:
            self.values -= compiled.logs(visits + visits.mean() / 100 + 1)

    def save(self) -> Tree:
        return {name: np.array(values) for name, values in self._arrays().items()}

    def restore(self, tree: Tree) -> None:
        for name, values in self._arrays().items():
            values[:] = tree[name]

    def _arrays(self) -> dict[str, Any]:
        names = ("values", "energies", "trust", "direction")
        return {"level": np.asarray(self.walkers.level), **{n: getattr(self, n) for n in names}}


class _Sampler(LadderSampler):
    def round_ends(self) -> list[float]:
        return [(i + 1) / ROUNDS for i in range(ROUNDS)]

    def begin(self, temperatures: Floats, survey: Records | None) -> None:
        if survey is None:
            self.walkers = self.plan.model.walkers(self.plan.method.request(self.plan), self.world)
        self.renew(temperatures)
        self.weights = Weights(self.walkers, len(temperatures))
        if survey is not None:
            # Its walker lagged behind equilibrium, so its measurements count for less.
            trust = survey.counts.sum() / len(temperatures) / self.plan.measure_every / 4
            self.weights.guess(temperatures, survey.temperatures, survey.mean_energies(1), trust)

    def tune(self) -> None:
        last = self.sweep == self.plan.tune_sweeps
        if len(self.rounds) == ROUNDS and self.sweep == self.rounds[RESPACE_ROUND]:
            self._respace()
        else:
            self.weights.update(self.records, exploring=not last)

    def _respace(self) -> None:
        """Space the levels again, now by the energy's variance, which sharp peaks do not escape."""
        old, method = self.records, self.plan.method
        ladder, visits, mean = old.temperatures, old.counts.sum(0), old.means("x")[:, 0]
        if not method.temperatures and visits.min() > 100:
            spread = np.sqrt(np.maximum(old.means("x2")[:, 0] - mean * mean, 0))
            lengths = (spread[:-1] + spread[1:]) / 2 * -np.diff(1 / ladder)
            ladder = spacing.equalised(ladder, lengths, method.levels_for(lengths.sum()))
        level = np.asarray(self.walkers.level)
        level[:] = np.abs(ladder - old.temperatures[level][..., None]).argmin(-1)
        energies = self.weights.pooled_energies(old)
        self.renew(ladder)
        self.weights = Weights(self.walkers, len(ladder))
        self.weights.guess(ladder, old.temperatures, energies, visits.sum() / len(ladder))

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
        if self.sweep == self.survey.sweeps or self._walk.paused:
            self.quench()
        super().on_event()
