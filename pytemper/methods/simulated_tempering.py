"""Simulated tempering (Marinari and Parisi, 1992) that finds its own ladder and weights."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from pytemper import checks
from pytemper.core.arrays import Floats
from pytemper.core.method import Plan
from pytemper.core.model import Capability, Landscape, Model
from pytemper.core.records import Records
from pytemper.core.sampler import Sampler
from pytemper.core.stored import Stateful
from pytemper.core.walkers import Request
from pytemper.kernels import rules
from pytemper.kernels.core import Rule
from pytemper.methods.ladder import LadderMethod, LadderSampler
from pytemper.methods.weights import Weights, integrated
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

STAGES = 64
RESPACE_STAGE = 6  # after which the levels are spaced again
FORGETTING = slice(12, 49, 6)  # stages that start afresh if some level is still seldom visited


@dataclass(frozen=True)
class SimulatedTempering(LadderMethod):
    """One walker that steps along a ladder of temperatures every `move_every` sweeps.

    The walk keeps its direction until a step is rejected. If `reversible`, it is the 1992
    paper's instead, with the weights and the Hastings factor at the ends that the paper left out.
    For a density, `quick_draws` standard normal draws give the weights to start from.
    """

    kind: ClassVar[str] = "simulated-tempering"
    step: ClassVar[float] = 1.2
    takes_ensembles: ClassVar[bool] = False

    _: KW_ONLY
    move_every: int = 1
    reversible: bool = False
    quick_draws: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.apply(self, move_every=checks.whole, reversible=checks.flag)
        checks.apply(self, quick_draws=partial(checks.whole, high=2**24))

    @property
    def needs(self) -> set[Capability]:
        return {Capability.GUESS_LOG_Z} if self.quick_draws else set()

    def tune_sweeps(self, sweeps: int) -> int:
        """Nearly half: learning the weights takes as many round trips as measuring with them."""
        return sweeps * 9 // 20

    def measure_every(self, model: Model, sweeps: int) -> int:
        return max(self.move_every, super().measure_every(model, sweeps))

    def log_occupancy(self, levels: int) -> Floats:
        """The wanted share of time at each level, up to a factor."""
        return np.zeros(levels)

    def sampler(self, plan: Plan, landscape: Landscape, world: World) -> Sampler:
        return _Sampler(plan, landscape, world)


class _Sampler(LadderSampler):
    def request(self) -> Request:
        return replace(super().request(), paired=False)

    def stage_ends(self) -> list[float]:
        return [(i + 1) / STAGES for i in range(STAGES)]

    def spaced(self, temperatures: Floats, lengths: Floats) -> Floats:
        """Closer at the cold end, where the walker is slow and its weights are hardest to learn."""
        coldness = 1 - (np.cumsum(lengths) - lengths / 2) / max(lengths.sum(), 1e-300)
        return super().spaced(temperatures, lengths * (0.6 + 0.9 * coldness))

    def renew_weights(self, temperatures: Floats) -> None:
        self.renew(temperatures)
        self.weights = Weights(self.slots, self.plan.method.log_occupancy(len(temperatures)))

    def build(self, saved: Tree | None) -> None:
        super().build(saved)
        if saved is None and not self.surveying:
            self._guess_quickly()

    def begin(self, temperatures: Floats, survey: Records | None) -> None:
        if survey is None:
            self.make_walkers(self.request())
        self.renew_weights(temperatures)
        if survey is not None:
            # Its walker lagged behind equilibrium, so its measurements count for less.
            trust = survey.counts.sum() / len(temperatures) / self.plan.measure_every / 4
            steps = integrated(temperatures, 1 / survey.temperatures, survey.mean_energies(1))
            self.weights.guess(steps, trust)
            self._guess_quickly()

    def _guess_quickly(self) -> None:
        if draws := self.plan.method.quick_draws:
            self.weights.guess(-np.diff(self.landscape.guess_log_z(self.ladder, draws)), 1)

    def tune(self) -> None:
        last = not self.tuning
        visits = self.records.counts.sum(0)
        due = len(self.stages) == STAGES and self.sweep == self.stages[RESPACE_STAGE]
        # Across a wide gap, the variances at its ends say little.
        fine = len(visits) > 2 and (self.ladder[1:] < 1.5 * self.ladder[:-1]).all()
        if due and fine and not self.plan.method.temperatures and visits.min() > 100:
            self._respace()
        elif self.sweep in self.stages[FORGETTING] and visits.min() < visits.mean() / 10:
            # What was seen out of equilibrium, in one valley, would outweigh all that follows.
            self.weights.update(self.records, exploring=True)
            steps = np.diff(self.weights.values - self.weights.wanted)
            self.renew_weights(self.ladder)
            self.weights.guess(steps, 1)
        else:
            self.weights.update(self.records, exploring=not last)

    def _respace(self) -> None:
        """Space the levels again, now by the energy's variance, which shows any sharp peak."""
        old, mean = self.records, self.records.means("x")[:, 0]
        betas, spread = 1 / self.ladder, np.sqrt(np.maximum(old.means("x2")[:, 0] - mean * mean, 0))
        ladder = self.spaced(self.ladder, (spread[:-1] + spread[1:]) / 2 * -np.diff(betas))
        level = np.asarray(self.slots.level)
        level[:] = np.abs(ladder - old.temperatures[level][..., None]).argmin(-1)
        energies = self.weights.steps(old) / np.diff(betas)
        self.renew_weights(ladder)
        steps = integrated(ladder, (betas[:-1] + betas[1:]) / 2, energies)
        self.weights.guess(steps, old.counts.sum() / len(ladder))

    def stateful(self) -> dict[str, Stateful]:
        return super().stateful() | ({} if self.surveying else {"weights": self.weights})

    def ladder_rule(self) -> Rule:
        method, weights = self.plan.method, self.weights
        betas, walk = 1 / self.records.temperatures, (weights.values, weights.direction)
        self._walk = rules.LevelWalk(
            betas, method.move_every, *walk, method.reversible, **self.traffic.arrays()
        )
        self._walk.pause_from = self.next_quench()
        return self._walk

    def on_event(self) -> None:
        surveyed = self.sweep == self.survey.sweeps
        if self.plan.model.traits.cheap_quenches and (surveyed or self._walk.paused):
            self.quench()
        super().on_event()
