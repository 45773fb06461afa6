"""Independent chains, each a whole run of the method. Ranks talk only to checkpoint and stop."""

import contextlib
import copy
import hashlib
from dataclasses import replace
from typing import Any

from pytemper.alarm import Alarm
from pytemper.methods.base import NEVER, Plan, Sampler
from pytemper.methods.reheating import Reheating
from pytemper.models.base import Chain, IndependentModel, Request, Space
from pytemper.models.journal import Interrupted, Journal
from pytemper.parallel.torus import portion
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree


def width_of(model: IndependentModel, method: Any) -> int:
    """About how many proposals a sweep of one chain makes."""
    walkers = method.width(model.typical_levels)
    return walkers * model.population(walkers) * model.proposals


def sampler_of(plan: Plan, world: World, alarm: Alarm) -> "Sampler | Chains":
    if isinstance(plan.model, Space):
        return plan.method.sampler(plan, plan.model, world)
    return Chains(plan, world, alarm)


class Chains:
    """This rank's share of the chains, with the interface of one `Sampler`.

    With more ranks than chains, each chain has a team of ranks that share its evaluations.
    """

    settles_at = 0
    cost = 1

    def __init__(self, plan: Plan, world: World, alarm: Alarm) -> None:
        assert isinstance(plan.model, IndependentModel)
        self.plan, self.model, self.world, self.alarm = plan, plan.model, world, alarm
        self.sweep = 0
        self.members: dict[int, Sampler] = {}
        self._journals: dict[int, Journal] = {}
        self._begun = False  # all ranks' chains have
        self._fallbacks: dict[int, Tree] = {}  # of the chains that were interrupted
        self._request = Request(plan.seed, 1, plan.method.width(self.model.typical_levels))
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
        # Rank 0 gathers every chain for a checkpoint.
        return self.plan.chains * self.model.memory(self._request, 1)

    def start(self, saved: Tree | None) -> None:
        team = self.world.rank // self._team_size
        self._mates = self.world.split(team)
        tree: Tree = {"sweep": 0, "chains": {}, "journals": {}} | (saved or {})
        self.sweep, mine = tree["sweep"], portion(self.plan.chains, self._teams, team)
        self._journals = {i: Journal(self._overdue, tree["journals"].get(str(i))) for i in mine}

        def start_all() -> None:
            with contextlib.suppress(Interrupted):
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
        scale_free = plan.method == Reheating()
        past = saved and saved["space"], self._journals[index]
        space = self.model.space(
            Chain(seed, tuning, scale_free, plan.draw_limit, state, self._mates, *past)
        )
        method = plan.method.ranged(space.scales)
        own = replace(plan, method=method, seed=seed, chains=method.chains(None))
        member: Sampler = method.sampler(own, space, World())
        member.start(saved)
        return member

    def _end(self, member: Sampler) -> int:
        """A sweep that this chain can reach within its budget."""
        end = self.plan.sweeps or NEVER
        if self.plan.evaluations is None:
            return end
        left = self.plan.evaluations // self.plan.chains - member.space.spent
        left -= member.space.reserve * member.plan.method.searches
        return min(end, member.sweep + max(left, 0) // (member.cost * self.model.proposals))

    @property
    def done(self) -> bool:
        """Of this rank's chains."""
        ended = all(member.sweep >= self._end(member) for member in self.members.values())
        return self._begun and ended and not self._fallbacks

    def advance(self, stop: int) -> bool:
        """Its events, at which a target is checked, are eight to each doubling of the sweeps."""
        gap = max(16, 1 << self.sweep.bit_length() >> 4)
        event = self.sweep + gap - self.sweep % gap
        stop = min(stop, event, self.plan.sweeps or NEVER)

        def advance_all() -> None:
            with contextlib.suppress(Interrupted):
                for index, member in self.members.items():
                    while member.sweep < (end := min(stop, self._end(member))):
                        self._advance(index, end)

        self.world.together(advance_all)
        if not self.world.anywhere(bool(self._fallbacks)):
            self.sweep = stop
        return self.sweep == event

    def _advance(self, index: int, stop: int) -> None:
        """A sweep that ends in scouting runs alone, with a copy of the chain to fall back on."""
        member = self.members[index]
        climb = member.next_event() if self.plan.method.searches else NEVER
        before = min(member.next_adaptation(), climb) - 1 if self.model.scouts else NEVER
        if member.sweep < before:
            member.advance(min(stop, before))
            return
        self._fallbacks[index] = copy.deepcopy(self._tree(index))
        member.advance(before + 1)
        del self._fallbacks[index]
        self._journals[index].clear()

    def _tree(self, index: int) -> Tree:
        member = self.members[index]
        return self._fallbacks.get(index) or member.save() | {"space": member.space.save()}

    def reached(self, target: float) -> bool:
        return self.world.anywhere(any(m.reached(target) for m in self.members.values()))

    def save(self) -> Tree:
        """Until all chains have begun, there are only their journals."""
        mine = self._journals if self._mates.rank == 0 else {}
        journals = ((str(index), kept) for index in mine if (kept := mine[index].save()))
        tree: Tree = {"journals": dict(self.world.funnel(journals))}
        if self._begun:
            chains = dict(self.world.funnel((str(index), self._tree(index)) for index in mine))
            furthest = max((chain["sweep"] for chain in chains.values()), default=0)
            tree |= {"sweep": min(self.sweep, furthest), "chains": chains}
        return tree
