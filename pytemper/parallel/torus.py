"""A lattice cut into blocks over a periodic grid of ranks."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.parallel.launch import mpi
from pytemper.parallel.mailbox import mailbox_of
from pytemper.parallel.spread import portion
from pytemper.parallel.world import World

Words = NDArray[np.uint32]
# Under this many sites a block's sweep is far shorter than its messages.
SMALLEST_BLOCK = 2048


def _factorings(ranks: int, limits: Sequence[int]) -> Iterator[tuple[int, ...]]:
    if len(limits) == 1:
        if ranks <= limits[0]:
            yield (ranks,)
        return
    for first in range(1, min(ranks, limits[0]) + 1):
        if ranks % first == 0:
            yield from ((first, *rest) for rest in _factorings(ranks // first, limits[1:]))


def choose_grid(shape: Sequence[int], cells: Sequence[int], ranks: int) -> tuple[int, ...]:
    """The grid that uses the most of `ranks` and has the least surface.

    Axis a is cut only at multiples of cells[a] sites.
    """
    limits = [-(-side // cell) for side, cell in zip(shape, cells, strict=True)]
    most = max(1, min(ranks, math.prod(shape) // SMALLEST_BLOCK))
    grids = next(filter(None, (list(_factorings(used, limits)) for used in range(most, 0, -1))))

    def largest_block_and_surface(grid: tuple[int, ...]) -> float:
        sides = [
            min(side, -(-limit // cuts) * cell)
            for side, limit, cuts, cell in zip(shape, limits, grid, cells, strict=True)
        ]
        return math.prod(sides) * (1 + sum(2 / side for side in sides))

    return min(grids, key=largest_block_and_surface)


@dataclass(frozen=True)
class Face:
    """A side of a block that has a neighbour: another rank's block, or the block itself."""

    axis: int
    step: int  # -1 or 1
    rank: int | None  # None for the block itself


class Torus:
    """This rank's place among those that hold one walker."""

    def __init__(
        self,
        world: World,
        grid: Sequence[int],
        shape: Sequence[int],
        cells: Sequence[int],
        periodic: Sequence[bool],
    ) -> None:
        place = [0] * len(grid)
        if world.size > 1:
            world = world.child(world.comm.Create_cart(grid, periods=[True] * len(grid)))
            place = world.comm.coords
        self.world = world
        self.box: list[range] = []
        self.faces: list[Face] = []
        for axis, (side, cell, cuts) in enumerate(zip(shape, cells, grid, strict=True)):
            mine = portion(-(-side // cell), cuts, place[axis])
            self.box.append(range(mine.start * cell, min(mine.stop * cell, side)))
            for step in (-1, 1):
                if periodic[axis] or 0 <= place[axis] + step < cuts:
                    rank = world.comm.Shift(axis, step)[1] if cuts > 1 else None
                    self.faces.append(Face(axis, step, rank))

    def post(self, outbox: Words, inbox: Words, slots: dict[Face, slice]) -> dict[str, Any]:
        """How `HaloExchange` trades each face's slot of `outbox` for its neighbour's."""
        if not slots:
            return {}
        ranks: list[Any] = [face.rank for face in slots]
        mailbox = mailbox_of(self.world, outbox.nbytes, ranks)
        if mailbox is None:
            return {"post": self._messages(outbox, inbox, slots)}
        starts = self.world.gather({(f.axis, f.step): slot.start for f, slot in slots.items()})
        routes = [
            (rank, starts[rank][face.axis, -face.step], slot.start, slot.stop - slot.start)
            for rank, (face, slot) in zip(ranks, slots.items(), strict=True)
        ]
        return {"mailbox": mailbox, "routes": np.array(routes)}

    def _messages(
        self, outbox: Words, inbox: Words, slots: dict[Face, slice]
    ) -> Callable[[], None]:
        comm, requests = self.world.comm, []
        for face, slot in slots.items():
            tag = 4 * face.axis + 1
            requests.append(comm.Recv_init(inbox[slot], face.rank, tag - face.step))
            requests.append(comm.Send_init(outbox[slot], face.rank, tag + face.step))
        for request in requests:
            self.world.own(request)
        start = functools.partial(mpi().Prequest.Startall, requests)
        wait = functools.partial(mpi().Request.Waitall, requests)

        def post() -> None:
            start()
            wait()

        return post
