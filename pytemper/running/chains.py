"""Independent chains, each a whole run of the method. Ranks talk only to checkpoint and stop."""

import contextlib
import copy
import hashlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from pytemper.core import stored
from pytemper.core.journal import Journal, OutOfTime
from pytemper.core.method import Method, Plan
from pytemper.core.model import Chain, Model
from pytemper.core.records import Trace, bin_count, records_memory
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


def sampler_of(plan: Plan, world: World, alarm: Alarm) -> "Sampler | Chains":
    if plan.model.independent_chains:
        return Chains(plan, world, alarm)
    return plan.method.sampler(plan, plan.model.landscape(None), world)


class Chains:
    """This rank's share of the chains, with the interface of one `Sampler`.

    With more ranks than chains, each chain has a team of ranks that share its evaluations.
    """

    layout_from = 0
    cost = 1

    def __init__(self, plan: Plan, world: World, alarm: Alarm) -> None:
        self.plan, self.model, self.world, self.alarm = plan, plan.model, world, alarm
        self.sweep = 0
        self.members: dict[int, Sampler] = {}
        self._journals: dict[int, Journal] = {}
        self._begun = False  # whether every chain on every rank has been set up
        self._fallbacks: dict[int, Tree] = {}  # checkpoints of the chains that are in mid-scouting
        self._request = Request(plan.seed, 1, plan.method.width(self.model.traits.typical_levels))
        self._teams = min(world.size, plan.chains)
        self._team_size = self.model.useful_ranks(self._request, world.size // self._teams)
        self.layout: dict[str, Any] = {
            "layout": "independent chains",
            "ranks_used": self.useful_ranks(),
        }
        self.layout["ranks_per_chain"] = self._team_size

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

    def _end(self, member: Sampler) -> int:
        """A sweep that this chain can reach within its budget."""
        end = self.plan.sweeps or NEVER
        if self.plan.evaluations is None:
            return end
        left = self.plan.evaluations // self.plan.chains - member.landscape.evaluations
        left -= member.landscape.descent_cost * member.plan.method.searches
        return min(end, member.sweep + max(left, 0) // (member.cost * self.model.traits.proposals))

    @property
    def done(self) -> bool:
        """Of this rank's chains."""
        ended = all(member.sweep >= self._end(member) for member in self.members.values())
        return self._begun and ended and not self._fallbacks

    def advance(self, stop: int) -> bool:
        """A target is checked at events, of which each doubling of the sweeps has eight."""
        gap = max(16, 1 << self.sweep.bit_length() >> 4)
        event = self.sweep + gap - self.sweep % gap
        stop = min(stop, event, self.plan.sweeps or NEVER)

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
            sweeps = (self._fallbacks.get(i, {}).get("sweep", self.members[i].sweep) for i in mine)
            furthest = np.array([max(sweeps, default=0)])
            self.world.greatest(furthest)
            chains = self._group((str(index), self._tree(index)) for index in mine)
            tree |= {"sweep": min(self.sweep, int(furthest[0])), "chains": chains}
        return tree

    def _group(self, trees: Iterable[tuple[str, Tree]]) -> Tree | Branches:
        return dict(trees) if self.world.size == 1 else Branches(trees)
