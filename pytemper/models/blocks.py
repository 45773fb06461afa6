"""Walkers of one lattice, each with its sites in bits and lanes, and cut over a torus of ranks."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pytemper.kernels import compiled
from pytemper.models import spins
from pytemper.models.base import Request
from pytemper.models.block import CHUNK, LANES, Block, Piece, axis_order, pack
from pytemper.models.ghosts import ghosts_of, merger_of
from pytemper.parallel.board import board_of
from pytemper.parallel.spread import Spread
from pytemper.parallel.teams import Layout, Team
from pytemper.parallel.world import World
from pytemper.storage import tree as trees
from pytemper.storage.tree import Shards, Tree

if TYPE_CHECKING:
    from pytemper.models.lattice import Lattice

# On larger lattices, fetching a kept stream from memory costs more than seeding a new one.
MOST_SITES_FOR_KEPT_STREAMS = 2**26
MOST_SITES_FOR_MERGES = 2**30
STORED_PIECE_SITES = 2**22
SHELVES = 2


def _cells(ndim: int) -> list[int]:
    return [CHUNK] + [1] * (ndim - 1)


def _layout(lattice: "Lattice", request: Request, ranks: int) -> Layout:
    shape = [lattice.shape[axis] for axis in axis_order(lattice.shape)]
    return Layout.choose(request.chains, request.rungs, shape, _cells(lattice.ndim), ranks)


def _keeps_streams(lattice: "Lattice") -> bool:
    return lattice.sites <= MOST_SITES_FOR_KEPT_STREAMS


class BlockWalkers(spins.Spins, compiled.PairedBlocks):
    """This rank's block of the walkers that its team holds."""

    @staticmethod
    def useful_ranks(lattice: "Lattice", request: Request, ranks: int) -> int:
        return _layout(lattice, request, ranks).ranks

    @staticmethod
    def memory(lattice: "Lattice", request: Request, ranks: int) -> int:
        layout = _layout(lattice, request, ranks)
        side = lattice.shape[axis_order(lattice.shape)[0]]
        chunks = lattice.sites // side * -(-side // CHUNK) / layout.team_size
        if request.merging and chunks * CHUNK > MOST_SITES_FOR_MERGES:
            raise ValueError("the lattice is too large: merges take at most 2^30 sites a rank")
        terms, limbs = spins.term_count(lattice), lattice.fixed_point.limbs
        words = 5 + 2 * terms + min(side + 1, CHUNK) * limbs * terms
        words += -(-layout.walkers // layout.teams) * (6 + 4 * _keeps_streams(lattice))
        words += request.merging * CHUNK * (2 + (limbs == 2 or terms % 2))
        return int(4 * words * chunks)

    def __init__(self, lattice: "Lattice", request: Request, world: World) -> None:
        self.lattice, self.world, self.order = lattice, world, axis_order(lattice.shape)
        shape = [lattice.shape[axis] for axis in self.order]
        periodic = [lattice.periodic[axis] for axis in self.order]
        layout = _layout(lattice, request, world.size)
        self.team = Team(world, layout, shape, _cells(lattice.ndim), periodic)
        self.block = block = Block(shape, periodic, self.team.torus.box)
        self.spread = Spread(World(), range(1), 1)
        self.layout = {
            "layout": "torus" if layout.teams == 1 else "replica per rank",
            "ranks_used": layout.ranks,
            "teams": layout.teams,
            "process_grid": self._original(layout.grid),
        }
        axes = spins.wave_axes(shape) if request.paired else []
        waves = [spins.wave(shape[axis], block.plane_coordinates(axis)) for axis in axes]
        super().__init__(
            *(request.seed, request.chains, request.rungs, 1, 0),
            **spins.kernel_options(lattice, request),
            wave_axes=np.array(axes, np.int64),
            waves=np.array(waves) if waves else np.zeros((1, 1, 0), np.int32),
        )
        held = len(self.team.held)
        self.spins = np.zeros((held, 2 * block.words), np.uint32)
        self.best = np.zeros(2 * block.words, np.uint32)
        self.shelves = np.zeros((SHELVES * request.merging, 2 * block.words), np.uint32)
        self.ghosts = ghosts_of(block, self.team.torus)
        kept = _keeps_streams(lattice)
        streams = compiled.aligned_zeros((held, 4 * block.places.size)) if kept else None
        arrays = (self.spins, self.best, streams, *self._coefficients())
        self.attach(block, self.ghosts, self.team.held, world.size > 1, *arrays)
        # Each rank reads every other's tallies, which on many ranks is slower than MPI's sum.
        self.tally_board = board_of(world, self.tallies.nbytes * world.size)
        if request.paired and layout.teams > 1:
            self.partners = np.zeros_like(self.spins)
            board = board_of(world, self.spins.nbytes)
            self.attach_pairs(block, self.partners, board, self.team.homes)
        elif request.paired:
            self.attach_pairs(block, self.spins, None, None)
        if request.stashing:
            self.stashed = np.zeros_like(self.spins)
        if request.merging:
            self.merger = merger_of(self, block, self.team.torus)
        self._start(request.initial_state)

    def _original(self, by_packed_axis: Sequence[Any]) -> list[Any]:
        return [by_packed_axis[self.order.index(axis)] for axis in range(len(self.order))]

    @property
    def _row_order(self) -> list[int]:
        return [*self.order[1:], self.order[0]]

    def _to_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """[any, *lattice axes] in row order."""
        return values.transpose(0, *(axis + 1 for axis in self._row_order))

    def _from_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.transpose(np.argsort(self._row_order))

    def _coefficients(self) -> tuple[NDArray[np.uint32], NDArray[np.int32]]:
        """The signs and weights of the block's terms, as `Grid` in blocks.pxi lays them out."""
        block, fixed, count = self.block, self.lattice.fixed_point, spins.term_count(self.lattice)
        vectors = len(block.starts)
        signs = compiled.aligned_zeros((2, vectors, count, LANES))
        shape = (2, vectors, block.bits, fixed.limbs, count, LANES)
        weights = compiled.aligned_zeros(shape, np.int32)
        total = np.zeros((2, 1), np.int64)
        for piece in block.pieces(spins.PIECE_SITES * (1 if fixed.limbs else 4)):
            terms = spins.site_terms(self.lattice, self._original(piece.box), range(1), self.order)
            terms = self._to_rows(terms[:, 0])
            slots = block.slots(piece)
            words = np.moveaxis(piece.split(pack(terms < 0)), (0, 1), (-2, -1))
            signs[:, slots // LANES, :, slots % LANES] = words
            if fixed.limbs:
                table = fixed.weights(terms).reshape(fixed.limbs * count, -1, terms.shape[-1])
                forward = table.reshape(fixed.limbs, count, -1)[:, ::2]
                total[: fixed.limbs, 0] += forward.sum((1, 2), np.int64)
                odd = np.broadcast_to(piece.odd_rows, slots.shape).reshape(table.shape[1], -1)
                compiled.scatter_weights(
                    np.ascontiguousarray(table),
                    np.ascontiguousarray(slots.reshape(odd.shape)),
                    odd[:, 0].astype(np.uint8),
                    weights.reshape(2, vectors, block.bits, -1, LANES),
                )
        self.team.torus.world.add(total)
        self.weight = self.world.share(total) if fixed.limbs else spins.unit_weights(self.lattice)
        return signs.ravel(), weights.ravel()

    def _start(self, states: NDArray[np.int8] | None) -> None:
        for state, walker in zip(self.spins, self.team.held, strict=True):
            for piece in self.block.pieces(STORED_PIECE_SITES):
                if states is None:
                    places = self.block.places.ravel()[self.block.slots(piece)]
                    key = (self.seed, compiled.purposes["start"], np.zeros(1, np.uint64))
                    words = compiled.random_words(
                        *key, places.ravel(), np.array([walker], np.uint32), 2
                    )
                    masks = self.block.masks.reshape(2, -1)[:, self.block.slots(piece)]
                    state.reshape(2, -1)[:, piece.words] = words.reshape(masks.shape) & masks
                else:
                    index = tuple(slice(r.start, r.stop) for r in self._original(piece.box))
                    given = states[walker % len(states)][index][None]
                    piece.write(state, pack(self._to_rows(given)[0] < 0))
            self.ghosts.fill(state)

    # The kernels call these three to reach other ranks.

    def sum_tallies(self) -> None:
        self.world.add(self.tallies)

    def anywhere(self, flag: bool) -> bool:
        return self.team.torus.world.anywhere(flag)

    def fetch_partners(self) -> None:
        at = np.asarray(self.walker_at)
        first, second, held = at[:-1:2].ravel(), at[1::2].ravel(), self.team.held
        here = [(held.start <= walkers) & (walkers < held.stop) for walkers in (first, second)]
        split = here[0] != here[1]
        pairs = zip(first[split].tolist(), second[split].tolist(), strict=True)
        self.team.trade(pairs, self.spins, self.partners)

    def shelve(self, shelf: int) -> None:
        self.shelves[shelf] = self.spins[0]

    def settle(self, sweep: int) -> None:
        self.descend(sweep, 0)

    def merge(self, shelf: int) -> None:
        """Partial transcription (Moebius et al., 1997); without a field, of the mirror too."""
        state = self.shelves[shelf]
        for mirror in (0,) if self.lattice.has_field else (0, 0xFFFFFFFF):
            rim = self.merger.label(state, state ^ self.spins[0] ^ np.uint32(mirror))
            self.merger.flip(state, np.concatenate(self.world.gather(rim)))
            self.ghosts.fill(state)
        self.spins[0] = state

    def _fine_best_energy(self) -> NDArray[np.int64]:
        sums = np.zeros((2, 1), np.int64)
        for piece in self.block.pieces() if self.best_walker in self.team.held else ():
            grown = self.block.piece([range(r.start, r.stop + 1) for r in piece.box])
            chunks = np.ascontiguousarray(grown.read(self.best)).view(np.uint8)
            down = np.unpackbits(chunks, -1, len(grown.box[0]), "little").view(np.int8)
            state = (1 - 2 * self._from_rows(down)[None]).astype(np.int8)
            sums += spins.fine_energy(self.lattice, self._original(piece.box), range(1), state)
        self.world.add(sums)
        return sums

    def _stored_index(self, piece: Piece) -> tuple[slice, ...]:
        packed = range(piece.box[0].start // 8, -(-piece.box[0].stop // 8))
        return tuple(slice(r.start, r.stop) for r in self._original([packed, *piece.box[1:]]))

    def _holdings(self) -> dict[str, tuple[tuple[int, ...], dict[tuple[int, ...], Any]]]:
        """For each stored array, its leading axes and the states of it that this rank holds."""
        slots = np.asarray(self.slot_of)[self.team.held, ::-1].tolist()
        holdings: dict[str, tuple[tuple[int, ...], dict[tuple[int, ...], Any]]] = {
            "states": (
                (self.rungs, self.chains),
                dict(zip(map(tuple, slots), self.spins, strict=True)),
            ),
            "best_state": ((), {(): self.best} if self.best_walker in self.team.held else {}),
        }
        if len(self.shelves):
            holdings["shelves"] = ((SHELVES,), {(i,): s for i, s in enumerate(self.shelves)})
        return holdings

    def _stored_pieces(self, states: dict[tuple[int, ...], Any]) -> Iterator[trees.Piece]:
        for lead, state in states.items():
            for piece in self.block.pieces(STORED_PIECE_SITES):
                data = np.ascontiguousarray(piece.read(state)).view(np.uint8)
                data = self._from_rows(data[..., : math.ceil(len(piece.box[0]) / 8)])
                yield (*lead, *self._stored_index(piece)), data

    def save(self) -> Tree:
        shape = self._original([-(-self.block.shape[0] // 8), *self.block.shape[1:]])
        return {
            "packed_axis": self.order[0],
            "walker_at": np.array(self.walker_at),
            "best_walker": self.best_walker,
            **self._save_best(),
            **{
                name: Shards((*lead, *shape), np.uint8, self._stored_pieces(states))
                for name, (lead, states) in self._holdings().items()
            },
        }

    def restore(self, tree: Tree) -> None:
        self._restore_best(tree)
        self.best_walker = tree["best_walker"]
        at = np.asarray(self.walker_at)
        at[:] = tree["walker_at"]
        np.asarray(self.slot_of)[at, 1] = np.arange(self.rungs)
        for name, (_, states) in self._holdings().items():
            for lead, state in states.items():
                for piece in self.block.pieces(STORED_PIECE_SITES):
                    data = self._to_rows(tree[name][(*lead, *self._stored_index(piece))][None])[0]
                    chunks = np.zeros(piece.words.shape, "<u8")
                    chunks.view(np.uint8)[..., : data.shape[-1]] = data
                    piece.write(state, chunks)
                self.ghosts.fill(state)
