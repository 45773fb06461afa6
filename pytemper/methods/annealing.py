"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi, 1983)."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.core.arrays import Floats
from pytemper.core.method import Plan
from pytemper.core.model import Capability, Landscape, Model, Scales
from pytemper.core.records import STAGE_BINS
from pytemper.core.sampler import NEVER, Sampler
from pytemper.kernels import numerics
from pytemper.kernels.core import Rule
from pytemper.methods import spacing
from pytemper.methods.cooling import Cooling
from pytemper.methods.ranges import RangeMethod
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

STEPS = 128
ENSEMBLE_LEVELS = 32


@dataclass(frozen=True, eq=False)
class Annealing(RangeMethod):
    """Cool from `t_max` to `t_min` in 128 steps, then quench. A search: it claims no equilibrium.

    `schedule` is "geometric", "linear" (in T), or the temperatures to go through, which share
    the sweeps equally. Only the last two can reach T = 0. With a `rate`, T instead shrinks by
    that factor at every sweep, and then stays at `t_min`.
    """

    kind: ClassVar[str] = "annealing"
    searches: ClassVar[bool] = True
    extendable: ClassVar[bool] = False

    schedule: Any = "geometric"
    rate: float | None = None

    def __post_init__(self) -> None:
        checks.apply(self, t_min=checks.not_negative, t_max=checks.positive, schedule=_check)
        checks.apply(self, rate=partial(checks.real, low=1e-6, high=0.99999))
        self.check_order(may_meet=True)
        if self.rate and not (isinstance(self.schedule, str) and self.schedule == "geometric"):
            raise ValueError("rate applies only to a geometric schedule")
        if not isinstance(self.schedule, str):
            if self.t_min is not None or self.t_max is not None:
                raise ValueError("give either a schedule of temperatures or t_min and t_max")
        elif self.t_min == 0 and self.schedule == "geometric":
            raise ValueError('a geometric schedule cannot reach t_min = 0: use schedule="linear"')

    @property
    def title(self) -> str:
        return "simulated annealing"

    @property
    def needs(self) -> set[Capability]:
        return {Capability.QUENCH}

    def with_temperatures(self, scales: Scales) -> Self:
        return self.within(scales.frozen, scales.hot) if isinstance(self.schedule, str) else self

    def measure_every(self, model: Model, sweeps: int) -> int:
        return min(max(sweeps // (STAGE_BINS * STEPS), 1), max(16, model.traits.measure_every))

    def steps(self, sweeps: int) -> Floats:
        if not isinstance(self.schedule, str):
            if len(self.schedule) > sweeps:
                raise ValueError(f"schedule has {len(self.schedule)} steps for {sweeps} sweeps")
            return self.schedule
        count = min(STEPS, sweeps)
        if self.rate:
            cold, hot, rate = numerics.logs(np.array([self.t_min, self.t_max, self.rate]))
            count = 1 + round((cold - hot) / rate)
        spaced: Any = spacing.geometric if self.schedule == "geometric" else np.linspace
        return spaced(self.t_max, self.t_min, count)

    def sampler(self, plan: Plan, landscape: Landscape, world: World) -> Sampler:
        return _Sampler(plan, landscape, world)


def _check(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return checks.choice(name, value, ("geometric", "linear"))
    steps = checks.array(name, value)
    if steps.ndim != 1 or not steps.size:
        raise ValueError(f"{name} must be a list of temperatures")
    checks.not_negative(f"each temperature of {name}", steps.min().item())
    return steps


class _Sampler(Sampler):
    def __init__(self, plan: Plan, landscape: Landscape, world: World) -> None:
        super().__init__(plan, landscape, world)
        assert plan.sweeps is not None
        steps = plan.method.steps(plan.sweeps)
        levels = min(len(steps), STEPS if plan.model.samples == 1 else ENSEMBLE_LEVELS)
        self.cooling = Cooling(
            steps, *((len(steps), 1) if plan.method.rate else (plan.sweeps, levels))
        )
        self._ladder = np.unique(steps)

    def build(self, saved: Tree | None) -> None:
        self.make_walkers(self.request())
        if self.plan.method.rate:
            self.begin_records(self._ladder[:1])
        else:
            self.begin_records(self.cooling.temperatures, self.cooling.stage)

    @property
    def ladder(self) -> Floats:
        return self._ladder

    @property
    def bins(self) -> int:
        return STAGE_BINS * self.cooling.levels

    def rule(self, stop: int) -> Rule:
        return self.cooling.rule(self.sweep, stop)

    def next_event(self) -> int:
        return self.plan.sweeps or NEVER

    def on_event(self) -> None:
        self.quench()
