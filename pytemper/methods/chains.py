"""Independent chains, each a whole run of the method. Ranks talk only to checkpoint and stop."""

import hashlib
from dataclasses import replace
from typing import Any

from pytemper.methods.base import NEVER, Plan, Sampler
from pytemper.methods.reheating import Reheating
from pytemper.models.base import Chain, IndependentModel, Request, Space
from pytemper.parallel.torus import portion
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree


def width_of(model: IndependentModel, method: Any) -> int:
    """About how many proposals a sweep of one chain makes."""
    walkers = method.width(model.typical_levels)
    return walkers * model.population(walkers) * model.proposals


def sampler_of(plan: Plan, world: World) -> "Sampler | Chains":
    if isinstance(plan.model, Space):
        return plan.method.sampler(plan, plan.model, world)
    return Chains(plan, world)


class Chains:
    """This rank's share of the chains, with the interface of one `Sampler`.

    With more ranks than chains, each chain has a team of ranks that share its evaluations.
    """

    settles_at = 0
    cost = 1

    def __init__(self, plan: Plan, world: World) -> None:
        assert isinstance(plan.model, IndependentModel)
        self.plan, self.model, self.world = plan, plan.model, world
        self.sweep = 0
        self.members: dict[int, Sampler] = {}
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
        self.sweep = saved["sweep"] if saved else 0

        def start_all() -> None:
            for index in portion(self.plan.chains, self._teams, team):
                self.members[index] = self._member(index, saved and saved["chains"][str(index)])

        self.world.together(start_all)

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
        chain = Chain(
            seed, tuning, scale_free, plan.draw_limit, state, self._mates, saved and saved["space"]
        )
        space = self.model.space(chain)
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
        return all(member.sweep >= self._end(member) for member in self.members.values())

    def advance(self, stop: int) -> bool:
        """Its events, at which a target is checked, are eight to each doubling of the sweeps."""
        gap = max(16, 1 << self.sweep.bit_length() >> 4)
        event = self.sweep + gap - self.sweep % gap
        self.sweep = min(stop, event, self.plan.sweeps or NEVER)

        def advance_all() -> None:
            for member in self.members.values():
                while member.sweep < (end := min(self.sweep, self._end(member))):
                    member.advance(end)

        self.world.together(advance_all)
        return self.sweep == event

    def reached(self, target: float) -> bool:
        return any(self.world.gather(any(m.reached(target) for m in self.members.values())))

    def save(self) -> Tree:
        mine = self.members.items() if self._mates.rank == 0 else ()
        trees = ((str(index), m.save() | {"space": m.space.save()}) for index, m in mine)
        chains: Tree = dict(self.world.funnel(trees))
        return {"sweep": max((t["sweep"] for t in chains.values()), default=0), "chains": chains}
