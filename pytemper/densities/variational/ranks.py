"""How chains are dealt to ranks."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from pytemper.core.journal import OutOfTime
from pytemper.parallel.spread import portion
from pytemper.parallel.world import World

T = TypeVar("T")


class Ranks:
    """Each team of ranks has some of the chains, and shares out their evaluations."""

    def __init__(self, world: World, chains: int, team_size: int) -> None:
        team = world.rank // team_size
        self.world, self.team = world, world.split(team)
        self.mine = portion(chains, world.size // team_size, team)

    def gather(self, items: list[T]) -> list[T]:
        """An item for each of my chains gives those of all chains in order, on every rank."""
        parts = self.world.gather(items if self.team.rank == 0 else [])
        return [item for part in parts for item in part]

    def together(self, work: Callable[[], T]) -> T:
        """Do work that calls the user's functions. If it fails or is cut short, all ranks raise."""

        def attempt() -> list[T]:
            with contextlib.suppress(OutOfTime):
                return [work()]
            return []

        outcome = self.world.together(attempt)
        if self.world.anywhere(not outcome):
            raise OutOfTime
        return outcome[0]
