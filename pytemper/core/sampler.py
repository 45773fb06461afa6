"""One run of a method in a landscape."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from pytemper.core import observable, stored
from pytemper.core.arrays import Floats
from pytemper.core.method import Plan
from pytemper.core.model import Landscape
from pytemper.core.records import Minima, Records, Trace, bin_count, records_memory
from pytemper.core.run import Run
from pytemper.core.stored import Stateful
from pytemper.core.streams import Streams, generator
from pytemper.core.walkers import Request
from pytemper.kernels import core
from pytemper.kernels.purposes import Purpose
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

NEVER = 2**60
# Moves adapt at these shares of the tuning.
ADAPTATIONS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 1)


@dataclass(frozen=True)
class Round:
    """A stretch of a run that first tunes, and then measures."""

    start: int
    tuned_at: int  # the sweep at which tuning freezes
    doublings: int = 0  # of the budget so far

    def at_shares(self, shares: Iterable[float], start: int = 0) -> list[int]:
        """The sweeps at these shares of its tuning, or of the part of that after `start`."""
        start = max(start, self.start)
        return sorted({start + int(share * (self.tuned_at - start)) for share in shares} - {start})


class Sampler(Run):
    """Kernels do the sweeps; Python steps in at events, which fall on fixed sweep counts."""

    records: Records

    def __init__(self, plan: Plan, landscape: Landscape, world: World) -> None:
        super().__init__(plan, world)
        self.landscape, self.round = landscape, Round(0, plan.tune_sweeps)
        self.trace = Trace(plan.trace_points, plan.measure_every)
        self.minima = Minima()
        self._announced: Floats | None = None

    # What a method defines

    def request(self) -> Request:
        """The walkers that the run needs, or the most that it may."""
        plan = self.plan
        return Request(
            plan.seed, plan.chains, paired=plan.chains > 1, initial_state=plan.initial_state
        )

    @abstractmethod
    def build(self, saved: Tree | None) -> None:
        """Call `make_walkers` and `begin_records` for `self.sweep`, to suit any `saved` ones."""

    def rule(self, stop: int) -> core.Rule:
        """How temperatures move from here to sweep `stop`. By default, levels keep theirs."""
        return core.Rule(1 / self.records.temperatures)

    def next_event(self) -> int:
        """The next sweep after which to call `on_event`."""
        return NEVER

    def on_event(self) -> None:
        """Called on reaching `next_event()`, and when the rule pauses."""

    def on_round(self) -> None:
        """Called when a new `round` begins to tune, before any of its sweeps."""

    def stateful(self) -> dict[str, Stateful]:
        """What is checkpointed, by name."""
        moves = {f"move_{i}" if i else "move": move for i, move in enumerate(self._moves)}
        own: dict[str, Stateful] = {"walkers": self.walkers, "search": self.search, **moves}
        return own | {"records": self.records, "trace": self.trace}

    @property
    def ladder(self) -> Floats:
        """The temperatures that the walkers visit; the same array until they change."""
        return self.records.temperatures

    @property
    def cost(self) -> int:
        """The most sweeps of single walkers that one sweep makes."""
        return self.walkers.replicas * self.walkers.rungs

    @property
    def bins(self) -> int:
        """Before any sweep, about how many bins the records will have over all levels."""
        rungs = self.request().rungs
        return rungs * bin_count(rungs * self.plan.model.samples)

    # What a method uses

    def make_walkers(self, request: Request) -> None:
        """Make new walkers, and bind the moves and observables to them."""
        plan, parts = self.plan, self.landscape.parts(request, self.world)
        if request.stashing and not parts.move.reversible:
            raise ValueError(f"{plan.method.kind} needs a model whose move is reversible")
        self.walkers, self.search = parts.walkers, parts.search
        self.slots = core.Temperatures(self.walkers.replicas, self.walkers.rungs)
        self.observable = observable.joined(parts.observables, self.walkers.samples)
        self.cluster_move, self._moves = parts.cluster_move, [parts.move]
        for number, move in enumerate(plan.moves):
            seed = int(generator(plan.seed, Purpose.EXTRA_MOVE, number).integers(2**63))
            self._moves.append(move.bind(plan.model, self.walkers, Streams(seed)))
        moves: list[core.Move] = [*self._moves]
        self.move = reduce(core.MovePair, moves)
        self._announced = None

    def begin_records(self, temperatures: Floats, stage: int | None = None, every: int = 0) -> None:
        """Record afresh at these levels: from now on or, given a `stage`, as `Records` says."""
        ladder = temperatures.tolist()
        if stage is None and len(ladder) > 1 and (ladder[0] <= 0 or ladder != sorted(ladder)):
            raise ValueError(f"temperatures must be positive and ascending, not {ladder}")
        every, start = every or self.plan.measure_every, self.sweep if stage is None else 0
        self.records = Records(self.walkers, self.observable, temperatures, every, start, stage)

    def rng(self) -> Any:
        """The method's own NumPy generator for this sweep, which is the same on all ranks."""
        return generator(self.plan.seed, Purpose.METHOD, 0, self.sweep)

    def quench(self) -> None:
        self.minima.add(self.sweep, self.search.quench(self.sweep))

    # As a `Run`

    def useful_ranks(self) -> int:
        return self.plan.model.useful_ranks(self.request(), self.world.size)

    def memory(self) -> int:
        model, ranks = self.plan.model, self.useful_ranks()
        records = records_memory(self.bins, self.request().rungs, model.samples, ranks)
        return model.memory(self.request(), ranks) + records + Trace.BYTES * self.plan.trace_points

    def result_memory(self) -> int:
        samples = self.plan.model.samples
        return records_memory(self.bins, 0, samples - samples // self.useful_ranks())

    @property
    def done(self) -> bool:
        return self.sweep >= (self.end or NEVER)

    @property
    def end(self) -> int | None:
        return self.plan.sweeps and self.plan.sweeps << self.round.doublings

    @property
    def tuning(self) -> bool:
        return self.sweep < self.round.tuned_at

    @property
    def at_cap(self) -> bool:
        return self.round.doublings + 1 >= self.plan.rounds

    def next_round(self) -> None:
        self.begin_round(self.sweep, self.round.doublings + 1)

    def begin_round(self, sweeps: int, doublings: int) -> None:
        """Tune again for the usual share of the next `sweeps`. With no share, just measure on."""
        if tuning := self.plan.method.tuning_within(sweeps, self.plan.model):
            self.round = Round(self.sweep, self.sweep + tuning, doublings)
            self.on_round()
            self._announce_ladder()
        else:
            self.round = replace(self.round, doublings=doublings)

    @property
    def layout(self) -> dict[str, Any]:
        return self.walkers.layout

    def reached(self, target: float) -> bool:
        return self.walkers.reached(target)

    def start(self, saved: Tree | None) -> None:
        self.sweep = stored.whole(saved, "sweep", 0, 2**44) if saved else 0
        if saved and "round" in saved:
            start, tuned_at, doublings = (stored.whole(saved["round"], n) for n in vars(self.round))
            self.round = Round(start, tuned_at, min(doublings, self.plan.rounds - 1))
        self.build(saved)
        self._announce_ladder()
        if saved is None:
            self.walkers.energies()
            return
        for name, part in self.stateful().items():
            part.restore(saved.get(name, {}))
        self.minima.restore(saved["minima"], self.walkers.spread)
        for name, record in (("records", self.records), ("trace", self.trace)):
            if not record.start <= self.sweep < record.full_at:
                raise stored.invalid(name, f"cannot hold sweep {self.sweep}")

    def next_adaptation(self) -> int:
        if not (self.tuning and self.plan.model.traits.adapts):
            return NEVER
        return next(sweep for sweep in self.round.at_shares(ADAPTATIONS) if sweep > self.sweep)

    def advance(self, stop: int) -> bool:
        event, adaptation = self.next_event(), self.next_adaptation()
        stop = min(stop, event, adaptation, self.end or NEVER, self.sweep + 2**16)
        stop = min(stop, self.records.full_at, self.trace.full_at)
        rule, recorder = self.rule(stop), self.records.recorder(self.trace)
        with self.landscape.sweeping():
            self.sweep = core.advance(
                self.walkers, self.slots, self.move, rule, recorder, self.sweep, stop
            )
        if self.sweep == self.records.full_at:
            self.records.double()
        if self.sweep == self.trace.full_at:
            self.trace.thin()
        for move in self._moves if self.sweep == adaptation else ():
            move.adapt(self.slots, self.sweep, last=not self.tuning)
        if self.sweep != event and not rule.paused:
            return False
        self.on_event()
        self._announce_ladder()
        return True

    def save(self) -> Tree:
        tree = {name: saved for name, part in self.stateful().items() if (saved := part.save())}
        tree["trace"]["points"] = self.trace.points[: self.sweep // self.trace.stride].copy()
        tree["round"] = dict(vars(self.round))
        return {"sweep": self.sweep, "minima": self.minima.save(self.walkers.spread), **tree}

    def _announce_ladder(self) -> None:
        if self.ladder is not self._announced:
            self._announced = self.ladder
            for move in self._moves:
                move.use_ladder(self.ladder)
