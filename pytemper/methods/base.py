"""A `Method` is a frozen set of options; its `Sampler` is one run of it in a model's space."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.kernels import compiled
from pytemper.methods import spacing
from pytemper.methods.records import BIN_BYTES, FEWEST_BINS, Minima, Records, Trace
from pytemper.methods.spacing import Floats
from pytemper.models.base import Model, Request, Scales, Space, Walkers
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

NEVER = 2**60
# A model tunes its own moves at these shares of the tuning.
ADAPTATIONS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 1)


@dataclass(frozen=True)
class Plan:
    """A job with every default filled in: all that its result depends on."""

    model: Model
    method: Any
    seed: int
    sweeps: int | None  # None where the budget is evaluations or time
    evaluations: int | None
    tune_sweeps: int
    measure_every: int
    chains: int
    trace_points: int
    draw_limit: int
    initial_state: Any


class Method(ABC):
    kind: ClassVar[str]
    searches: ClassVar[bool] = False  # and so claims no equilibrium
    bridges: ClassVar[bool] = True  # neighbouring levels overlap, and give the free energy
    extendable: ClassVar[bool] = True

    def settled(self, model: Model) -> Self:
        """These options, with the defaults that the model's own options decide."""
        return self

    @abstractmethod
    def ranged(self, scales: Scales) -> Self:
        """These options, with any missing temperatures filled in."""

    def chains(self, given: int | None, lanes: int = 1) -> int:
        """How many copies run in one space, whose kernels take `lanes` walkers at once."""
        return given or lanes

    def width(self, levels: int) -> int:
        """About how many walkers a sweep moves, if a ladder would have `levels` levels."""
        return 1

    def tune_sweeps(self, sweeps: int) -> int:
        """How many of a run's sweeps to spend on tuning."""
        return 0

    def measure_every(self, model: Model, sweeps: int) -> int:
        """It may depend on `sweeps` only if the run cannot be extended."""
        return 1 if model.samples == 1 and not model.adapts else model.measure_every

    @abstractmethod
    def sampler(self, plan: Plan, space: Space, world: World) -> "Sampler": ...


@dataclass(frozen=True, eq=False)
class RangeMethod(Method):
    """A method that works from `t_min` to `t_max`."""

    t_min: float | None = None
    t_max: float | None = None

    def __post_init__(self) -> None:
        checks.settle(self, t_min=checks.positive, t_max=checks.positive)
        spacing.check_range(self.t_min, self.t_max)

    def within(self, cold: float, hot: float) -> Self:
        """These options, with the ends that were not given taken from this range."""
        ends = spacing.settle_range(self.t_min, self.t_max, cold, hot)
        return replace(self, t_min=ends[0], t_max=ends[1])


class Sampler(ABC):
    """Kernels do the sweeps; Python steps in at events, which fall on fixed sweep counts."""

    walkers: Walkers
    records: Records
    settles_at = 0  # the sweep from which the walkers stay the same ones

    def __init__(self, plan: Plan, space: Space, world: World) -> None:
        self.plan, self.space, self.world = plan, space, world
        self.sweep = 0
        self.trace = Trace(plan.trace_points, plan.measure_every)
        self.minima = Minima()
        shares = ADAPTATIONS if plan.model.adapts else ()
        self._adaptations = sorted({int(share * plan.tune_sweeps) for share in shares})
        self._told: Floats | None = None

    def request(self) -> Request:
        """The walkers that the run needs, or the most that it may."""
        plan = self.plan
        return Request(
            plan.seed, plan.chains, paired=plan.chains > 1, initial_state=plan.initial_state
        )

    @abstractmethod
    def build(self, saved: Tree | None) -> None:
        """Make the walkers and records for `self.sweep`, in the shape of any `saved` ones."""

    @abstractmethod
    def rule(self, stop: int) -> Any:
        """The compiled `Rule` for the sweeps from here to `stop`."""

    def next_event(self) -> int:
        return NEVER

    def on_event(self) -> None:  # noqa: B027
        """Called on reaching `next_event()`, and when the rule pauses."""

    def parts(self) -> dict[str, Any]:
        """What is checkpointed: objects with `save` and `restore`."""
        return {"walkers": self.walkers, "records": self.records, "trace": self.trace}

    @property
    def ladder(self) -> Floats:
        """The temperatures that the walkers visit; the same array until they change."""
        return self.records.temperatures

    @property
    def cost(self) -> int:
        """The most proposals that one sweep makes."""
        return self.walkers.chains * self.walkers.rungs

    @property
    def bins(self) -> int:
        """Over all levels, for each sample of a large ensemble."""
        return FEWEST_BINS * self.request().rungs

    # What the runner and the driver use; `Chains` has the same.

    def useful_ranks(self) -> int:
        return self.plan.model.useful_ranks(self.request(), self.world.size)

    def memory(self) -> int:
        """Of rank 0, which gathers the records of every sample."""
        records = BIN_BYTES * self.bins * self.plan.model.samples
        return self.plan.model.memory(self.request(), self.useful_ranks()) + records

    @property
    def done(self) -> bool:
        return self.sweep >= (self.plan.sweeps or NEVER)

    @property
    def layout(self) -> dict[str, Any]:
        return self.walkers.layout

    def reached(self, target: float) -> bool:
        return self.walkers.reached(target)

    def start(self, saved: Tree | None) -> None:
        """Begin the run, or take it up from a checkpoint."""
        self.sweep = saved["sweep"] if saved else 0
        self.build(saved)
        self._tell_ladder()
        if saved is None:
            self.walkers.refresh()
            return
        for name, part in self.parts().items():
            part.restore(saved[name])
        self.minima.restore(saved["minima"], self.walkers.spread)

    def next_adaptation(self) -> int:
        return next((sweep for sweep in self._adaptations if sweep > self.sweep), NEVER)

    def advance(self, stop: int) -> bool:
        """Run to `stop` or to the next event, and tell whether there was an event."""
        event, adaptation = self.next_event(), self.next_adaptation()
        stop = min(stop, event, adaptation, self.plan.sweeps or NEVER, self.sweep + 2**16)
        stop = min(stop, self.records.full_at, self.trace.full_at)
        rule, recorder = self.rule(stop), self.records.recorder(self.trace)
        self.sweep = compiled.advance(self.walkers, rule, recorder, self.sweep, stop)
        if self.sweep == self.records.full_at:
            self.records.double()
        if self.sweep == self.trace.full_at:
            self.trace.thin()
        if self.sweep == adaptation:
            self.walkers.adapt(self.sweep, last=self.sweep == self.plan.tune_sweeps)
        if self.sweep != event and not rule.paused:
            return False
        self.on_event()
        self._tell_ladder()
        return True

    def save(self) -> Tree:
        """The checkpoint. Apart from its shards, it is whole on rank 0 only."""
        tree = {name: part.save() for name, part in self.parts().items()}
        tree["trace"]["points"] = np.array(self.trace.points[: self.sweep // self.trace.stride])
        return {"sweep": self.sweep, "minima": self.minima.save(self.walkers.spread), **tree}

    def quench(self) -> None:
        self.minima.add(self.sweep, self.walkers.quench(self.sweep))

    def _tell_ladder(self) -> None:
        if self.ladder is not self._told:
            self._told = self.ladder
            self.walkers.use_ladder(self.ladder)
