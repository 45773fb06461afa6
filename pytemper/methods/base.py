"""A `Method` is a frozen set of options; its `Sampler` is one run of it on a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from pytemper.kernels import compiled
from pytemper.methods.records import Minima, Records, Trace
from pytemper.models.base import Model, Request, Walkers
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

NEVER = 2**60


@dataclass(frozen=True)
class Plan:
    """A job with every default filled in: all that its result depends on."""

    model: Model
    method: Any
    seed: int
    sweeps: int | None  # None where time is the budget
    tune_sweeps: int
    measure_every: int
    chains: int
    trace_points: int
    initial_state: Any


class Method(ABC):
    kind: ClassVar[str]
    searches: ClassVar[bool] = False  # and so claims no equilibrium
    extendable: ClassVar[bool] = True

    @abstractmethod
    def settled(self, model: Model) -> Self:
        """These options, with their defaults chosen from the model."""

    def chains(self, given: int | None) -> int:
        return given or 1

    def tune_sweeps(self, sweeps: int) -> int:
        """How many of a run's sweeps to spend on tuning."""
        return 0

    def measure_every(self, model: Model, sweeps: int) -> int:
        """It may depend on `sweeps` only if the run cannot be extended."""
        return 1 if model.samples == 1 else model.measure_every

    def request(self, plan: Plan) -> Request:
        """The walkers that a run needs, or the most that it may."""
        return Request(plan.seed, plan.chains, 1, plan.chains > 1, False, plan.initial_state)

    @abstractmethod
    def sampler(self, plan: Plan, world: World) -> "Sampler": ...


class Sampler(ABC):
    """Kernels do the sweeps; Python steps in at events, which fall on fixed sweep counts."""

    walkers: Walkers
    records: Records
    settles_at = 0  # the sweep from which the walkers stay the same ones

    def __init__(self, plan: Plan, world: World) -> None:
        self.plan, self.world = plan, world
        self.sweep = 0
        self.trace = Trace(plan.trace_points, plan.measure_every)
        self.minima = Minima()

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

    def start(self, saved: Tree | None) -> None:
        """Begin the run, or take it up from a checkpoint."""
        self.sweep = saved["sweep"] if saved else 0
        self.build(saved)
        if saved is None:
            self.walkers.refresh()
            return
        for name, part in self.parts().items():
            part.restore(saved[name])
        self.minima.restore(saved["minima"], self.walkers.spread)

    def advance(self, stop: int) -> bool:
        """Run to `stop` or to the next event, and tell whether there was an event."""
        event = self.next_event()
        stop = min(stop, event, self.records.full_at, self.trace.full_at, self.sweep + 2**16)
        rule, recorder = self.rule(stop), self.records.recorder(self.trace)
        self.sweep = compiled.advance(self.walkers, rule, recorder, self.sweep, stop)
        if self.sweep == self.records.full_at:
            self.records.double()
        if self.sweep == self.trace.full_at:
            self.trace.thin()
        if self.sweep == event or rule.paused:
            self.on_event()
            return True
        return False

    def quench(self) -> None:
        self.minima.add(self.sweep, self.walkers.quench(self.sweep))

    def save(self) -> Tree:
        """The checkpoint. Apart from its shards, it is whole on rank 0 only."""
        tree = {name: part.save() for name, part in self.parts().items()}
        tree["trace"]["points"] = np.array(self.trace.points[: self.sweep // self.trace.stride])
        return {"sweep": self.sweep, "minima": self.minima.save(self.walkers.spread), **tree}
