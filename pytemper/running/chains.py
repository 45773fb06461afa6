"""Independent chains, each a whole run of the method. Ranks talk only to checkpoint and stop."""

import contextlib
import copy
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from pytemper.core import stored
from pytemper.core.journal import Journal, OutOfTime
from pytemper.core.method import Method, Plan, WholeRunMethod
from pytemper.core.model import Chain, Model
from pytemper.core.records import Trace, bin_count, records_memory
from pytemper.core.run import Run
from pytemper.core.sampler import NEVER, Sampler
from pytemper.core.walkers import Request
from pytemper.parallel.spread import portion
from pytemper.parallel.world import World
from pytemper.running.stopping import Alarm
from pytemper.storage.tree import Branches, Tree


def width_of(model: Model, method: Method) -> int:
    """About how many proposals a sweep of one chain makes."""
    traits = model.traits
    walkers = method.width(traits.typical_levels)
    return walkers * traits.replicas_in_batch(walkers) * traits.proposals


def run_of(plan: Plan, world: World, alarm: Alarm) -> Run:
    if isinstance(plan.method, WholeRunMethod):
        run = plan.method.run(plan, world)
        run.overdue = lambda: alarm.overdue
        return run
    if plan.model.independent_chains:
        return Chains(plan, world, alarm)
    return plan.method.sampler(plan, plan.model.landscape(None), world)


class Chains(Run):
    """This rank's share of the chains.

    With more ranks than chains, each chain has a team of ranks that share its evaluations.
    """

    def __init__(self, plan: Plan, world: World, alarm: Alarm) -> None:
        super().__init__(plan, world)
        self.model, self.alarm = plan.model, alarm
        self.members: dict[int, Sampler] = {}
        self._journals: dict[int, Journal] = {}
        self._begun = False  # whether every chain on every rank has been set up
        self._fallbacks: dict[int, Tree] = {}  # checkpoints of the chains that are in mid-scouting
        self._request = Request(plan.seed, 1, plan.method.width(self.model.traits.typical_levels))
        self._teams = min(world.size, plan.chains)
        self._team_size = self.model.useful_ranks(self._request, world.size // self._teams)

    @property
    def layout(self) -> dict[str, Any]:
        ranks = {"ranks_used": self.useful_ranks(), "ranks_per_chain": self._team_size}
        return {"layout": "independent chains", **ranks}

    def useful_ranks(self) -> int:
        return self._teams * self._team_size

    def memory(self) -> int:
        """Of a rank's own chains, and of one more that rank 0 is writing."""
        chains = -(-self.plan.chains // self._teams) + 1
        return chains * self._chain_memory() + self.model.shared_memory()

    def result_memory(self) -> int:
        return (self.plan.chains - self.plan.chains // self._teams) * self._chain_memory()

    def _chain_memory(self) -> int:
        plan, model, levels = self.plan, self.model, self.model.traits.typical_levels
        each = model.memory(self._request, 1) + model.chain_memory(plan.draw_limit)
        each += records_memory(bin_count(levels) * levels, levels, 1)
        return each + Trace.BYTES * plan.trace_points

    def start(self, saved: Tree | None) -> None:
        team = self.world.rank // self._team_size
        self._mates = self.world.split(team)
        tree: Tree = {"sweep": 0, "chains": {}, "journals": {}} | (saved or {})
        self.sweep, mine = stored.whole(tree, "sweep"), portion(self.plan.chains, self._teams, team)
        self._journals = {i: Journal(self._overdue, tree["journals"].get(str(i))) for i in mine}

        def start_all() -> None:
            with contextlib.suppress(OutOfTime):
                for index in mine:
                    self.members[index] = self._member(index, tree["chains"].get(str(index)))

        self.world.together(start_all)
        self._begun = not self.world.anywhere(len(self.members) < len(mine))
        for journal in self._journals.values() if self._begun and not tree["chains"] else ():
            journal.clear()

    def _overdue(self) -> bool:
        return self._mates.anywhere(self.alarm.overdue)

    def _member(self, index: int, saved: Tree | None) -> Sampler:
        plan = self.plan
        seed = int.from_bytes(hashlib.sha256(f"{plan.seed} {index}".encode()).digest()[:8])
        tuning = plan.tune_sweeps * width_of(self.model, plan.method)
        state = (
            None
            if plan.initial_state is None
            else plan.initial_state[index % len(plan.initial_state)]
        )
        past = saved and saved["space"], self._journals[index]
        landscape = self.model.landscape(
            Chain(
                seed,
                tuning,
                plan.method.scale_free,
                plan.draw_limit,
                state,
                self._mates,
                *past,
                index == 0,
            )
        )
        method = plan.method.with_temperatures(landscape.scales)
        own = replace(plan, method=method, seed=seed, chains=method.replica_count(None))
        member: Sampler = method.sampler(own, landscape, World())
        member.start(saved)
        return member

    def _evaluations_left(self, member: Sampler) -> int:
        assert self.plan.evaluations is not None
        budget = self.plan.evaluations // self.plan.chains << member.round.doublings
        spare = member.landscape.descent_cost * member.plan.method.searches
        return max(budget - member.landscape.evaluations - spare, 0)

    def _end(self, member: Sampler) -> int:
        """A sweep that this chain can reach within its budget."""
        end = member.end or NEVER
        if self.plan.evaluations is None:
            return end
        traits = self.model.traits
        cost = int(member.cost * traits.proposals * (1 + traits.padding))
        return min(end, member.sweep + self._evaluations_left(member) // cost)

    @property
    def end(self) -> int | None:
        return next((member.end for member in self.members.values()), self.plan.sweeps)

    @property
    def tuning(self) -> bool:
        return not self._begun or any(member.tuning for member in self.members.values())

    @property
    def at_cap(self) -> bool:
        return all(member.at_cap for member in self.members.values())

    def next_round(self) -> None:
        for member in self.members.values():
            member.next_round()
        self.sweep = self._furthest(lambda tree: tree["sweep"])

    def tune_again(self) -> None:
        """Only a move that tunes itself can have been the cause, and it may have missed modes."""
        for member in self.members.values() if self.model.traits.adapts else ():
            sweeps = (member.end or 0) - member.sweep
            if self.plan.evaluations:
                spent = max(member.landscape.evaluations, 1)
                sweeps = member.sweep * self._evaluations_left(member) // spent
            # A short extension is not worth the loss of what has been measured.
            if sweeps >= member.sweep:
                member.begin_round(sweeps, member.round.doublings)

    def _furthest(self, sweep_of: Callable[[Tree], int]) -> int:
        """The greatest over all ranks' chains of a sweep in their `_progress`."""
        furthest = np.array([max(map(sweep_of, map(self._progress, self.members)), default=0)])
        self.world.greatest(furthest)
        return int(furthest[0])

    def _progress(self, index: int) -> Tree:
        member = self.members[index]
        return self._fallbacks.get(index) or {"sweep": member.sweep, "round": vars(member.round)}

    @property
    def done(self) -> bool:
        """Of this rank's chains."""
        ended = all(member.sweep >= self._end(member) for member in self.members.values())
        return self._begun and ended and not self._fallbacks

    def advance(self, stop: int) -> bool:
        """A target is checked at events, of which each doubling of the sweeps has eight."""
        gap = max(16, 1 << self.sweep.bit_length() >> 4)
        event = self.sweep + gap - self.sweep % gap
        stop = min(stop, event, self.end or NEVER)

        def advance_all() -> None:
            with contextlib.suppress(OutOfTime):
                for index, member in self.members.items():
                    while member.sweep < (end := min(stop, self._end(member))):
                        self._advance(index, end)

        self.world.together(advance_all)
        if not self.world.anywhere(bool(self._fallbacks)):
            self.sweep = stop
        return self.sweep == event

    def _advance(self, index: int, stop: int) -> None:
        """Scouting may be cut short, so a copy of the chain is kept during the sweep before it."""
        member = self.members[index]
        climb = member.next_event() if self.plan.method.searches else NEVER
        before = min(member.next_adaptation(), climb) - 1 if self.model.traits.scouts else NEVER
        if member.sweep < before:
            member.advance(min(stop, before))
            return
        self._fallbacks[index] = copy.deepcopy(self._tree(index))
        member.advance(before + 1)
        del self._fallbacks[index]
        self._journals[index].clear()

    def _tree(self, index: int) -> Tree:
        member = self.members[index]
        return self._fallbacks.get(index) or member.save() | {"space": member.landscape.save()}

    def reached(self, target: float) -> bool:
        return self.world.anywhere(any(m.reached(target) for m in self.members.values()))

    def save(self) -> Tree:
        """Until all chains have begun, there are only their journals."""
        mine = self._journals if self._mates.rank == 0 else {}
        journals = ((str(index), kept) for index in mine if (kept := mine[index].save()))
        tree: Tree = {"journals": self._group(journals)}
        if self._begun:
            tree["sweep"] = min(self.sweep, self._furthest(lambda chain: chain["sweep"]))
            tree["round"] = {"tuned_at": self._furthest(lambda chain: chain["round"]["tuned_at"])}
            tree["chains"] = self._group((str(index), self._tree(index)) for index in mine)
        return tree

    def _group(self, trees: Iterable[tuple[str, Tree]]) -> Tree | Branches:
        return dict(trees) if self.world.size == 1 else Branches(trees)
