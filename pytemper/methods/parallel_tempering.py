"""Parallel tempering (Hukushima and Nemoto, 1996), non-reversible and tuned (Syed et al., 2022)."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.core.arrays import Floats
from pytemper.core.method import Plan
from pytemper.core.model import Capability, Landscape, Model
from pytemper.core.records import Records
from pytemper.core.sampler import Sampler
from pytemper.core.walkers import Request
from pytemper.kernels import numerics, rules
from pytemper.kernels.core import Rule
from pytemper.methods import spacing
from pytemper.methods.ladder import LadderMethod, LadderSampler
from pytemper.parallel.world import World

MOST_REPLICAS = 1024
# The fewest tries of a gap that its rejection rate is trusted on.
FEWEST_TRIES = 50


@dataclass(frozen=True)
class ParallelTempering(LadderMethod):
    """`replicas` walkers at each temperature, with swaps every `swap_every` sweeps.

    Replicas 2k and 2k + 1 give overlaps and, with `cluster_moves`, make a Houdayer move before
    each swap. By default a disordered model has two replicas, and such moves where they pay.
    """

    kind: ClassVar[str] = "parallel-tempering"
    step: ClassVar[float] = 0.9  # about half of all swaps are accepted

    replicas: int | None = None
    swap_every: int | None = None
    cluster_moves: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        replicas = partial(checks.whole, high=MOST_REPLICAS)
        checks.apply(self, replicas=replicas, swap_every=checks.whole, cluster_moves=checks.flag)
        if self.cluster_moves and self.replicas == 1:
            raise ValueError("cluster_moves needs at least 2 replicas")

    @property
    def needs(self) -> set[Capability]:
        return {Capability.EXCHANGE, *([Capability.CLUSTER_MOVES] if self.cluster_moves else [])}

    def with_defaults(self, model: Model) -> Self:
        traits = model.traits
        replicas = self.replicas or (2 if traits.disordered or self.cluster_moves else 1)
        pays = replicas > 1 and traits.cluster_moves_pay
        moves = pays if self.cluster_moves is None else self.cluster_moves
        every = self.swap_every or traits.swap_every
        return replace(self, replicas=replicas, swap_every=every, cluster_moves=moves)

    def width(self, levels: int) -> int:
        return (self.levels or levels) * (self.replicas or 1)

    def replica_count(self, chains: int | None, lanes: int = 1) -> int:
        if chains not in (None, self.replicas):
            raise ValueError("parallel tempering's chains are its replicas: set replicas instead")
        return self.replicas or 1

    def tune_sweeps(self, sweeps: int) -> int:
        return 0 if self.temperatures else sweeps // 8

    def measure_every(self, model: Model, sweeps: int) -> int:
        """A multiple of `swap_every`, whose energies it shares, unless that is too rare."""
        swaps = self.swap_every or 1
        every = -(-model.traits.measure_every // swaps) * swaps
        return every if every <= 100 else model.traits.measure_every

    def sampler(self, plan: Plan, landscape: Landscape, world: World) -> Sampler:
        return _Sampler(plan, landscape, world)


class _Sampler(LadderSampler):
    def request(self) -> Request:
        clusters = self.plan.method.cluster_moves
        return replace(super().request(), rungs=self.likely_levels(), cluster_moves=clusters)

    def levels_for(self, length: float) -> int:
        scales, method = self.landscape.scales, self.plan.method
        return method.levels or min(method.levels_for(length / scales.stretch), scales.most_rungs)

    def needs_survey(self) -> bool:
        return not self.plan.method.temperatures

    def stage_ends(self) -> list[float]:
        return [1 / 16, 1 / 8, 1 / 4, 1 / 2, 1]

    def begin(self, temperatures: Floats, survey: Records | None) -> None:
        request = replace(self.request(), rungs=len(temperatures))
        self.make_walkers(request)
        self.renew(temperatures)
        if survey is not None:
            self.walkers.energies()

    def tune(self) -> None:
        """Space the levels for equal rejection."""
        tried, accepted = self.walkers.spread.add(self.traffic.moves)
        if self.plan.method.temperatures or tried.min() < FEWEST_TRIES:
            return
        rejection = (tried - accepted) / (tried + 1)
        # Close to the inverse error function, which makes a rejection rate a length.
        lengths = np.sqrt(-numerics.logs(1 - rejection * rejection) + 1e-12)
        ladder = self.records.temperatures
        self.renew(self.pinned(spacing.equalised(ladder, lengths, len(ladder))))

    def ladder_rule(self) -> Rule:
        method = self.plan.method
        betas = 1 / self.records.temperatures
        return rules.Swaps(
            betas,
            method.swap_every,
            self.cluster_move,
            self.plan.model.samples == 1,
            **self.traffic.arrays(),
        )

    def next_quench(self) -> int:
        return max(super().next_quench(), self.survey.sweeps + 1000)

    def next_event(self) -> int:
        return min(super().next_event(), self.next_quench())

    def on_event(self) -> None:
        if self.sweep == self.next_quench():
            self.quench()
        super().on_event()
