"""What the ladder methods share: their options and the course of tuning.

A run has three parts. A survey cools one walker across the range, and its mean energies give the
number and spacing of the levels. Stages of the method itself then refine the ladder. At
`tune_sweeps` it freezes, and measurement begins. A later round repeats the stages.
"""

import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.core.method import Plan
from pytemper.core.model import Landscape, Scales
from pytemper.core.records import STAGE_BINS, Records
from pytemper.core.sampler import NEVER, Round, Sampler
from pytemper.core.stored import Stateful
from pytemper.kernels import numerics
from pytemper.kernels.core import Rule
from pytemper.methods import spacing
from pytemper.methods.cooling import Cooling
from pytemper.methods.ranges import RangeMethod
from pytemper.methods.traffic import Traffic
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

MOST_LEVELS = 2**16
SURVEY_LEVELS = 32
SURVEY_SHARE = 8  # of the tuning, one part in this many


@dataclass(frozen=True)
class LadderMethod(RangeMethod):
    """Options of a ladder from `t_min` to `t_max`.

    Its length and spacing are tuned; with `levels`, its spacing alone; `temperatures` are kept.
    """

    # The wanted step between levels, in standard deviations of beta times the energy.
    step: ClassVar[float]

    _: KW_ONLY
    levels: int | None = None
    temperatures: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.apply(
            self,
            levels=partial(checks.whole, low=2, high=MOST_LEVELS),
            temperatures=_check_temperatures,
        )
        if given := self.temperatures:
            for name, value in (("t_min", given[0]), ("t_max", given[-1]), ("levels", len(given))):
                if getattr(self, name) not in (None, value):
                    raise ValueError(
                        f"{name} is {getattr(self, name)}, but temperatures give {value}"
                    )
                object.__setattr__(self, name, value)

    def with_temperatures(self, scales: Scales) -> Self:
        return self.within(scales.cold, scales.hot)

    def levels_for(self, length: float) -> int:
        """The number of levels for a ladder of this thermodynamic length."""
        return self.levels or min(max(math.ceil(length / self.step) + 1, 4), MOST_LEVELS)


def _check_temperatures(name: str, value: Any) -> tuple[float, ...]:
    given = sorted(checks.positive(f"each of {name}", t) for t in checks.items(name, value))
    if not 2 <= len(given) <= MOST_LEVELS:
        raise ValueError(f"{name} must have 2 to {MOST_LEVELS:,} values, not {len(given)}")
    if len(set(given)) < len(given):
        raise ValueError(f"{name} must all differ")
    return tuple(given)


def stored_ladder(tree: Tree, name: str) -> Floats:
    return stored.array(tree, name, (range(2, MOST_LEVELS + 1),), 1e-300, 1e300)


class LadderSampler(Sampler):
    traffic: Traffic

    def __init__(self, plan: Plan, landscape: Landscape, world: World) -> None:
        super().__init__(plan, landscape, world)
        method = plan.method
        budget = min(plan.tune_sweeps, max(plan.tune_sweeps // SURVEY_SHARE, 256))
        count = min(SURVEY_LEVELS, budget // (2 * STAGE_BINS))
        sweeps = budget - budget % (count * STAGE_BINS) if count > 1 and self.needs_survey() else 0
        steps = spacing.geometric(method.t_max, method.t_min, max(count, 2))
        self.survey = Cooling(steps, sweeps, len(steps))
        self.layout_from = sweeps
        self._stages: tuple[Round | None, list[int]] = None, []

    @property
    def stages(self) -> list[int]:
        """The sweeps at which the present round's stages of tuning end."""
        if self._stages[0] is not self.round:
            self._stages = self.round, self.round.at_shares(self.stage_ends(), self.survey.sweeps)
        return self._stages[1]

    def needs_survey(self) -> bool:
        return True

    @abstractmethod
    def stage_ends(self) -> list[float]:
        """As shares of the tuning after the survey, up to 1."""

    @abstractmethod
    def begin(self, temperatures: Floats, survey: Records | None) -> None:
        """Start on a ladder, with what the survey found."""

    @abstractmethod
    def tune(self) -> None:
        """End a stage."""

    @abstractmethod
    def ladder_rule(self) -> Rule: ...

    @property
    def surveying(self) -> bool:
        return self.sweep < self.survey.sweeps

    def build(self, saved: Tree | None) -> None:
        method = self.plan.method
        if self.surveying:
            request = replace(self.request(), rungs=1, paired=False, cluster_moves=False)
            self.make_walkers(request)
            self.begin_records(self.survey.temperatures, self.survey.stage, every=1)
        elif saved:
            self.begin(self.saved_ladder(saved), None)
        else:
            guess = spacing.geometric(method.t_min, method.t_max, self.likely_levels())
            self.begin(np.array(method.temperatures or self.pinned(guess)), None)

    def saved_ladder(self, saved: Tree) -> Floats:
        return stored_ladder(saved["records"], "temperatures")

    def likely_levels(self) -> int:
        method = self.plan.method
        return self.levels_for(self.landscape.ladder_length(method.t_min, method.t_max))

    def levels_for(self, length: float) -> int:
        return self.plan.method.levels_for(length)

    def spaced(self, temperatures: Floats, lengths: Floats) -> Floats:
        """A ladder over the same range, given the thermodynamic length of each gap."""
        return self.pinned(spacing.equalised(temperatures, lengths, self.levels_for(lengths.sum())))

    def pinned(self, ladder: Floats) -> Floats:
        pin = self.landscape.scales.pinned
        if pin and ladder[0] < pin < ladder[-1] and len(ladder) > 2:
            ladder[1 + np.argmin(np.abs(ladder[1:-1] - pin))] = pin
        return ladder

    def renew(self, temperatures: Floats) -> None:
        """Forget what was counted so far."""
        self.begin_records(temperatures)
        self.traffic = Traffic(self.walkers, len(temperatures))

    def stateful(self) -> dict[str, Stateful]:
        return super().stateful() | ({} if self.surveying else {"traffic": self.traffic})

    def rule(self, stop: int) -> Rule:
        return self.survey.rule(self.sweep, stop) if self.surveying else self.ladder_rule()

    def next_event(self) -> int:
        ends = (self.survey.sweeps, *self.stages)
        return next((end for end in ends if end > self.sweep), NEVER)

    def next_quench(self) -> int:
        """Quenches grow rarer as the run grows, and take a few per cent of its time at most."""
        model, last = self.plan.model, self.minima.sweeps[-1] if self.minima.sweeps else 0
        gap = max(250, last // 128) if model.samples == 1 else max(2000, last // 8)
        return last + gap if model.traits.cheap_quenches else NEVER

    def on_event(self) -> None:
        if self.sweep == self.survey.sweeps:
            self.begin(self._surveyed_ladder(), self.records)
        elif self.sweep in self.stages:
            self.tune()
            if not self.tuning:
                self.renew(self.records.temperatures)

    def on_round(self) -> None:
        self.tune()  # from all that the last round measured

    def _surveyed_ladder(self) -> Floats:
        """Levels at equal steps of thermodynamic length, whose square is -dE dbeta."""
        if self.plan.method.temperatures:
            return np.array(self.plan.method.temperatures)
        grid = self.records.temperatures
        energies = np.sort(self.records.mean_energies(skip=1))  # noise aside, they rise with T
        lengths = np.sqrt(np.diff(energies) * -np.diff(1 / grid))
        # The survey saw one valley, and its energy may have frozen. So no gap's length is zero.
        lengths = np.maximum(lengths, 0.3 * np.diff(numerics.logs(grid)))
        return self.spaced(grid, lengths)
