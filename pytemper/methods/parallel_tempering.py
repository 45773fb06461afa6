"""Parallel tempering (Hukushima and Nemoto, 1996), non-reversible and tuned (Syed et al., 2022)."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.kernels import compiled
from pytemper.methods import spacing
from pytemper.methods.base import Plan, Sampler
from pytemper.methods.ladder import LadderMethod, LadderSampler
from pytemper.methods.records import Records
from pytemper.methods.spacing import Floats
from pytemper.models.base import Model, Request, Space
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
        checks.settle(self, replicas=replicas, swap_every=checks.whole, cluster_moves=checks.flag)
        if self.cluster_moves and self.replicas == 1:
            raise ValueError("cluster_moves needs at least 2 replicas")

    def settled(self, model: Model) -> Self:
        replicas = self.replicas or (2 if model.disordered or self.cluster_moves else 1)
        pays = replicas > 1 and model.suits_cluster_moves
        moves = pays if self.cluster_moves is None else self.cluster_moves
        if moves and not model.has_cluster_moves:
            raise ValueError(f"a {model.kind} has no cluster_moves")
        every = self.swap_every or model.swap_every
        return replace(self, replicas=replicas, swap_every=every, cluster_moves=moves)

    def width(self, levels: int) -> int:
        return (self.levels or levels) * (self.replicas or 1)

    def chains(self, given: int | None, lanes: int = 1) -> int:
        if given not in (None, self.replicas):
            raise ValueError("parallel tempering's chains are its replicas: set replicas instead")
        return super().chains(self.replicas)

    def tune_sweeps(self, sweeps: int) -> int:
        return 0 if self.temperatures else sweeps // 8

    def measure_every(self, model: Model, sweeps: int) -> int:
        """A multiple of `swap_every`, whose energies it shares, unless that is too rare."""
        swaps = self.swap_every or 1
        every = -(-model.measure_every // swaps) * swaps
        return every if every <= 100 else model.measure_every

    def sampler(self, plan: Plan, space: Space, world: World) -> Sampler:
        return _Sampler(plan, space, world)


class _Sampler(LadderSampler):
    def request(self) -> Request:
        return replace(super().request(), rungs=self.likely_levels())

    def levels_for(self, length: float) -> int:
        scales, method = self.space.scales, self.plan.method
        return method.levels or min(method.levels_for(length / scales.stretch), scales.most_rungs)

    def needs_survey(self) -> bool:
        return not self.plan.method.temperatures

    def round_ends(self) -> list[float]:
        return [1 / 16, 1 / 8, 1 / 4, 1 / 2, 1]

    def begin(self, temperatures: Floats, survey: Records | None) -> None:
        request = replace(self.request(), rungs=len(temperatures))
        self.walkers = self.space.walkers(request, self.world)
        self.renew(temperatures)
        if survey is not None:
            self.walkers.refresh()

    def tune(self) -> None:
        """Space the levels for equal rejection."""
        tried, accepted = self.walkers.spread.add(self.traffic.moves)
        if self.plan.method.temperatures or tried.min() < FEWEST_TRIES:
            return
        rejection = (tried - accepted) / (tried + 1)
        # Close to the inverse error function, which makes a rejection rate a length.
        lengths = np.sqrt(-compiled.logs(1 - rejection * rejection) + 1e-12)
        ladder = self.records.temperatures
        self.renew(self.pinned(spacing.equalised(ladder, lengths, len(ladder))))

    def ladder_rule(self) -> Any:
        method = self.plan.method
        betas = 1 / self.records.temperatures
        return compiled.Swaps(
            betas,
            method.swap_every,
            method.cluster_moves,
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
