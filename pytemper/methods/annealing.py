"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi, 1983)."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.kernels import compiled
from pytemper.methods import spacing
from pytemper.methods.base import NEVER, Plan, RangeMethod, Sampler
from pytemper.methods.records import STAGE_BINS, Records, betas_of
from pytemper.methods.spacing import Floats
from pytemper.models.base import Model, Scales, Space, Walkers
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

STEPS = 128
ENSEMBLE_LEVELS = 32


class Cooling:
    """`sweeps` sweeps from `start`, shared equally by `steps` and recorded at `levels` levels."""

    def __init__(self, steps: Floats, sweeps: int, levels: int, start: int = 0) -> None:
        self.steps, self.sweeps, self.levels, self.start = steps, sweeps, levels, start

    def records(self, walkers: Walkers, every: int) -> Records:
        """Level 0 is the last; a level's temperature is the mean of its steps."""
        level = np.arange(len(self.steps)) * self.levels // len(self.steps)
        temperatures = np.bincount(level, self.steps) / np.bincount(level)
        return Records(walkers, temperatures[::-1], every, stage=self.sweeps // self.levels)

    def rule(self, sweep: int, stop: int) -> Any:
        whole, part = divmod((sweep - self.start) * len(self.steps), self.sweeps)
        step = whole + (part + np.arange(stop - sweep) * len(self.steps)) // self.sweeps
        step = np.minimum(step, len(self.steps) - 1)
        level = self.levels - 1 - step * self.levels // len(self.steps)
        return compiled.Schedule(betas_of(self.steps[step]), level, sweep)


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
        checks.settle(self, t_min=checks.not_negative, t_max=checks.positive, schedule=_check)
        checks.settle(self, rate=partial(checks.real, low=1e-6, high=0.99999))
        spacing.check_range(self.t_min, self.t_max, may_meet=True)
        if self.rate and not (isinstance(self.schedule, str) and self.schedule == "geometric"):
            raise ValueError("rate applies only to a geometric schedule")
        if not isinstance(self.schedule, str):
            if self.t_min is not None or self.t_max is not None:
                raise ValueError("give either a schedule of temperatures or t_min and t_max")
        elif self.t_min == 0 and self.schedule == "geometric":
            raise ValueError('a geometric schedule cannot reach t_min = 0: use schedule="linear"')

    def ranged(self, scales: Scales) -> Self:
        return self.within(scales.frozen, scales.hot) if isinstance(self.schedule, str) else self

    def measure_every(self, model: Model, sweeps: int) -> int:
        return min(max(sweeps // (STAGE_BINS * STEPS), 1), max(16, model.measure_every))

    def steps(self, sweeps: int) -> Floats:
        if not isinstance(self.schedule, str):
            if len(self.schedule) > sweeps:
                raise ValueError(f"schedule has {len(self.schedule)} steps for {sweeps} sweeps")
            return self.schedule
        count = min(STEPS, sweeps)
        if self.rate:
            cold, hot, rate = compiled.logs([self.t_min, self.t_max, self.rate])
            count = 1 + round((cold - hot) / rate)
        spaced: Any = spacing.geometric if self.schedule == "geometric" else np.linspace
        return spaced(self.t_max, self.t_min, count)

    def sampler(self, plan: Plan, space: Space, world: World) -> Sampler:
        return _Sampler(plan, space, world)


def _check(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return checks.choice(name, value, ("geometric", "linear"))
    steps = checks.array(name, value)
    if steps.ndim != 1 or not steps.size:
        raise ValueError(f"{name} must be a list of temperatures")
    checks.not_negative(f"each temperature of {name}", steps.min().item())
    return steps


class _Sampler(Sampler):
    def __init__(self, plan: Plan, space: Space, world: World) -> None:
        super().__init__(plan, space, world)
        assert plan.sweeps is not None
        steps = plan.method.steps(plan.sweeps)
        levels = min(len(steps), STEPS if plan.model.samples == 1 else ENSEMBLE_LEVELS)
        self.cooling = Cooling(
            steps, *((len(steps), 1) if plan.method.rate else (plan.sweeps, levels))
        )
        self._ladder = np.unique(steps)

    def build(self, saved: Tree | None) -> None:
        self.walkers = self.space.walkers(self.request(), self.world)
        if self.plan.method.rate:
            self.records = Records(self.walkers, self._ladder[:1], self.plan.measure_every)
        else:
            self.records = self.cooling.records(self.walkers, self.plan.measure_every)

    @property
    def ladder(self) -> Floats:
        return self._ladder

    @property
    def bins(self) -> int:
        return STAGE_BINS * self.cooling.levels

    def rule(self, stop: int) -> Any:
        return self.cooling.rule(self.sweep, stop)

    def next_event(self) -> int:
        return self.plan.sweeps or NEVER

    def on_event(self) -> None:
        self.quench()
