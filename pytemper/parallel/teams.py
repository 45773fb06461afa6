"""Replica exchange: walkers dealt to teams of ranks, each team a torus of one or more."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.parallel.launch import mpi
from pytemper.parallel.spread import portion
from pytemper.parallel.torus import Torus, choose_grid
from pytemper.parallel.world import World


@dataclass(frozen=True)
class Layout:
    """`walkers` dealt in order to `teams` teams, each a grid of consecutive ranks."""

    walkers: int
    teams: int
    grid: tuple[int, ...]

    @classmethod
    def choose(
        cls, replicas: int, rungs: int, shape: Sequence[int], cells: Sequence[int], ranks: int
    ) -> "Layout":
        """A team for each temperature, or for each replica, as far as the ranks go."""
        teams = min(ranks, rungs if rungs > 1 else replicas)
        return cls(replicas * rungs, teams, choose_grid(shape, cells, ranks // teams))

    @property
    def team_size(self) -> int:
        return math.prod(self.grid)

    @property
    def ranks(self) -> int:
        return self.teams * self.team_size

    def held_by(self, team: int) -> range:
        return portion(self.walkers, self.teams, team) if team < self.teams else range(0)

    def team_of(self, walker: int) -> int:
        return ((walker + 1) * self.teams - 1) // self.walkers


class Team:
    """This rank's walkers and its place on their torus. A rank past the layout holds none."""

    def __init__(
        self,
        world: World,
        layout: Layout,
        shape: Sequence[int],
        cells: Sequence[int],
        periodic: Sequence[bool],
    ) -> None:
        self.world, self.layout = world, layout
        team, self._seat = divmod(world.rank, layout.team_size)
        self.held = layout.held_by(team)
        mates = world.split(team)
        if self.held:
            self.torus = Torus(mates, layout.grid, shape, cells, periodic)
        else:
            ones = [1] * len(shape)
            self.torus = Torus(World(), ones, ones, ones, [False] * len(shape))

    @cached_property
    def homes(self) -> NDArray[np.int64]:
        """[walker, (rank, row)]: where each walker's block at this rank's seat is held."""
        layout, walkers = self.layout, range(self.layout.walkers)
        teams = [layout.team_of(walker) for walker in walkers]
        rows = [walker - layout.held_by(teams[walker]).start for walker in walkers]
        return np.column_stack([np.array(teams) * layout.team_size + self._seat, rows])

    def trade(
        self, pairs: Iterable[tuple[int, int]], mine: NDArray[np.uint32], theirs: NDArray[np.uint32]
    ) -> None:
        """For each pair of walkers with just one held here, fetch the other's block.

        Row i of `mine` and of `theirs` belongs to the i-th walker held. All ranks list the
        pairs in the same order, which is what matches their messages.
        """
        comm, requests = self.world.comm, list[Any]()
        for pair in pairs:
            for here, there in (pair, pair[::-1]):
                if here in self.held and there not in self.held:
                    rank, row = self.homes[there, 0], here - self.held.start
                    requests += comm.Irecv(theirs[row], rank, 1), comm.Isend(mine[row], rank, 1)
        mpi().Request.Waitall(requests)
