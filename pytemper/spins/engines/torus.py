"""Walkers of one lattice, each with its sites in bits and lanes, and cut over a torus of ranks."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.core import stored
from pytemper.core.arrays import Array, Ints
from pytemper.core.search import KEPT_STATES
from pytemper.core.walkers import Request
from pytemper.kernels import numerics, spins_torus
from pytemper.kernels.purposes import Purpose
from pytemper.kernels.spins_pairs import TorusPairs
from pytemper.parallel.mailbox import mailbox_of
from pytemper.parallel.spread import Spread
from pytemper.parallel.teams import Layout, Team
from pytemper.parallel.world import World
from pytemper.spins.couplings import Hamiltonian
from pytemper.spins.engines.base import LatticeWalkers, check_packing
from pytemper.spins.engines.block_layout import CHUNK, LANES, Block, axis_order, pack
from pytemper.spins.engines.block_states import STORED_PIECE_SITES, BlockStates
from pytemper.spins.engines.halos import halo_exchange
from pytemper.spins.engines.terms import PIECE_SITES, site_terms, term_count, unit_weights
from pytemper.spins.geometry import Geometry
from pytemper.spins.packing import Spins, Words, bits_of, spins_of
from pytemper.storage.tree import Tree

# On larger lattices, fetching a kept stream from memory costs more than seeding a new one.
MOST_SITES_FOR_KEPT_STREAMS = 2**26
MOST_SITES_FOR_MERGES = 2**30


def _cells(ndim: int) -> list[int]:
    """Along each axis, blocks begin at multiples of this many sites."""
    return [CHUNK] + [1] * (ndim - 1)


def _layout(geometry: Geometry, request: Request, ranks: int) -> Layout:
    shape = geometry.transposed(axis_order(geometry.shape)).shape
    return Layout.choose(request.replicas, request.rungs, shape, _cells(geometry.ndim), ranks)


def keeps_streams(geometry: Geometry) -> bool:
    """Whether a sweep carries on with the random streams of the sweep before."""
    return geometry.sites <= MOST_SITES_FOR_KEPT_STREAMS


def _rank_sum(world: World, counts: Any) -> spins_torus.RankSum | None:
    if world.size == 1:
        return None
    values = np.asarray(counts).reshape(-1)
    # Each rank reads every other's message, which on many ranks is slower than MPI's sum.
    mailbox = mailbox_of(world, values.nbytes * world.size)
    return spins_torus.RankSum(values, mailbox, partial(world.add, values))


class TorusWalkers(LatticeWalkers, spins_torus.Blocks):
    """This rank's block of the walkers that its team holds."""

    @staticmethod
    def useful_ranks(hamiltonian: Hamiltonian, request: Request, ranks: int) -> int:
        return _layout(hamiltonian.geometry, request, ranks).ranks

    @staticmethod
    def memory(hamiltonian: Hamiltonian, request: Request, ranks: int) -> int:
        geometry = hamiltonian.geometry
        layout, shape = _layout(geometry, request, ranks), geometry.shape
        sides = [shape[axis] for axis in axis_order(shape)]
        counts = [-(-sides[0] // CHUNK), *sides[1:]]
        counts = [-(-count // cuts) for count, cuts in zip(counts, layout.grid, strict=True)]
        chunks, padded = math.prod(counts), math.prod(count + 2 for count in counts)
        if request.searching and chunks * CHUNK > MOST_SITES_FOR_MERGES:
            raise ValueError("the lattice is too large: merges take at most 2^30 sites a rank")
        # Vectors cover the last axis in whole runs, or the rows with their halos.
        lanes = min(chunks // counts[-1] * -(-counts[-1] // LANES) * LANES, padded + LANES)
        terms, limbs = term_count(hamiltonian), hamiltonian.fixed_point.limbs
        held = -(-layout.walkers // layout.teams)
        by_lane = 8 + 2 * terms + min(sides[0] + 1, CHUNK) * limbs * terms
        by_lane += 4 * held * keeps_streams(geometry)
        # Besides the walkers: a copy to quench, a stash or partners, and the stored states.
        states = 2 + held * (3 + (request.stashing or layout.teams > 1))
        by_word = 2 * states + request.paired * (4 + 2 * geometry.ndim)
        if request.searching:
            by_word += 2 * KEPT_STATES + 12 + CHUNK * (2 + (limbs == 2 or terms % 2))
        faces = sum(
            chunks * CHUNK // (side // cuts or 1)
            for side, cuts in zip(sides, layout.grid, strict=True)
        )
        rim = 200 * faces * layout.team_size * request.searching
        return 4 * (by_lane * lanes + by_word * padded) + rim + _set_up_memory(hamiltonian)

    def __init__(self, hamiltonian: Hamiltonian, request: Request, world: World) -> None:
        super().__init__(hamiltonian, request, Spread(World(), range(1), 1))
        self.world, self.order = world, axis_order(self.geometry.shape)
        self.turned = self.geometry.transposed(self.order)  # with the packed axis first
        shape, periodic = self.turned.shape, self.turned.periodic
        layout = _layout(self.geometry, request, world.size)
        self.team = Team(world, layout, shape, _cells(len(shape)), periodic)
        self.block = block = Block(shape, periodic, self.team.torus.box)
        self.halo = halo_exchange(block, self.team.torus)
        self.storage = BlockStates(block, self.order, self.halo)
        self.spins = np.zeros((len(self.team.held), 2 * block.words), np.uint32)
        self.best = np.zeros(2 * block.words, np.uint32)
        stashed = np.zeros_like(self.spins) if request.stashing else None
        arrays = (self.spins, stashed, self.best, *self._coefficients())
        self.attach(block, self.halo, self.team.held, *arrays)
        self.rank_sum = _rank_sum(world, self.counts)
        self._start(request.initial_state)

    @property
    def layout(self) -> dict[str, Any]:
        layout = self.team.layout
        return {
            "layout": "torus" if layout.teams == 1 else "replica per rank",
            "ranks_used": layout.ranks,
            "teams": layout.teams,
            "process_grid": self.storage.by_axis(layout.grid),
        }

    def _coefficients(self) -> tuple[Words, NDArray[np.int32]]:
        """The signs and weights of the block's terms, as `Grid` in blocks.pxd lays them out."""
        block, fixed, count = self.block, self.fixed_point, self.term_count
        vectors = len(block.starts)
        signs = numerics.aligned_zeros((2, vectors, count, LANES))
        shape = (2, vectors, block.bits, fixed.limbs, count, LANES)
        weights = numerics.aligned_zeros(shape, np.int32)
        total = np.zeros((2, 1), np.int64)
        for piece in block.pieces(PIECE_SITES * (1 if fixed.limbs else 4)):
            box = self.storage.by_axis(piece.box)
            terms = site_terms(self.hamiltonian, box, range(1), self.order)
            terms = self.storage.to_rows(terms[:, 0])
            slots = block.slots(piece)
            words = np.moveaxis(piece.split(pack(terms < 0)), (0, 1), (-2, -1))
            signs[:, slots // LANES, :, slots % LANES] = words
            if fixed.limbs:
                table = fixed.sizes(terms).reshape(fixed.limbs * count, -1, terms.shape[-1])
                forward = table.reshape(fixed.limbs, count, -1)[:, ::2]
                total[: fixed.limbs, 0] += forward.sum((1, 2), np.int64)
                odd = np.broadcast_to(piece.odd_rows, slots.shape).reshape(table.shape[1], -1)
                spins_torus.scatter_weights(
                    np.ascontiguousarray(table),
                    np.ascontiguousarray(slots.reshape(odd.shape)),
                    odd[:, 0].astype(np.uint8),
                    weights.reshape(2, vectors, block.bits, -1, LANES),
                )
        self.team.torus.world.add(total)
        total = self.world.share(total) if fixed.limbs else unit_weights(self.hamiltonian)
        np.asarray(self.total_weight)[:] = total
        return signs.ravel(), weights.ravel()

    def _start(self, states: Spins | None) -> None:
        for state, walker in zip(self.spins, self.team.held, strict=True):
            for piece in self.block.pieces(STORED_PIECE_SITES):
                if states is None:
                    places = self.block.places.ravel()[self.block.slots(piece)]
                    key = (self.seed, Purpose.START, np.zeros(1, np.uint64))
                    words = numerics.random_words(
                        *key, places.ravel(), np.array([walker], np.uint32), 2
                    )
                    masks = self.block.masks.reshape(2, -1)[:, self.block.slots(piece)]
                    state.reshape(2, -1)[:, piece.words] = words.reshape(masks.shape) & masks
                else:
                    index = tuple(slice(r.start, r.stop) for r in self.storage.by_axis(piece.box))
                    given = states[walker % len(states)][index][None]
                    piece.write(state, pack(self.storage.to_rows(given)[0] < 0))
            self.halo.fill(state)

    def pairs(self) -> TorusPairs:
        block, axes = self.block, self.turned.wave_axes
        waves = np.array([self.turned.wave(block.plane_coordinates(axis)) for axis in axes])
        anywhere = self.team.torus.world.anywhere
        pairs = TorusPairs(self, block, self.geometry.links, np.array(axes), waves, anywhere)
        pairs.rank_sum = _rank_sum(self.world, pairs.counts)
        if self.team.layout.teams > 1:
            partners, mailbox = np.zeros_like(self.spins), mailbox_of(self.world, self.spins.nbytes)
            pairs.connect(partners, self.team.homes, mailbox, partial(self._fetch, partners))
        return pairs

    def _fetch(self, partners: Words) -> None:
        """Get the blocks of those partners of this rank's walkers that other teams hold."""
        at = np.asarray(self.walker_at)
        first, second, held = at[:-1:2].ravel(), at[1::2].ravel(), self.team.held
        here = [(held.start <= walkers) & (walkers < held.stop) for walkers in (first, second)]
        split = here[0] != here[1]
        pairs = zip(first[split].tolist(), second[split].tolist(), strict=True)
        self.team.trade(pairs, self.spins, partners)

    def copy(self, targets: Ints, sources: Ints) -> None:
        at = np.ravel(self.walker_at)
        self.spins[at[targets]] = self.spins[at[sources]]

    def states(self) -> Spins:
        plain = np.zeros((self.replicas, self.rungs, self.geometry.sites), np.int8)
        self.copy_plain(plain, *self.storage.chunk_table, False)
        self.world.add(plain)
        return plain.reshape(self.replicas, self.rungs, 1, *self.geometry.shape)

    def set_states(self, states: Array) -> None:
        down = bits_of(states, (self.replicas, self.rungs, 1, *self.geometry.shape))
        plain = spins_of(np.ascontiguousarray(down).view(np.uint8))
        self.copy_plain(plain.reshape(*plain.shape[:2], -1), *self.storage.chunk_table, True)
        for state in self.spins:
            self.halo.fill(state)

    def _precise_best_energy(self) -> Ints:
        sums = np.zeros((2, 1), np.int64)
        for piece in self.block.pieces() if self.best_walker in self.team.held else ():
            grown = self.block.piece([range(r.start, r.stop + 1) for r in piece.box])
            chunks = np.ascontiguousarray(grown.read(self.best)).view(np.uint8)
            down = np.unpackbits(chunks, -1, len(grown.box[0]), "little")
            state = self.storage.from_rows(spins_of(down))[None]
            box = self.storage.by_axis(piece.box)
            sums += self.hamiltonian.precise_energy(box, range(1), state)
        self.world.add(sums)
        return sums

    def _held(self) -> dict[tuple[int, ...], Words]:
        """This rank's blocks, by (rung, replica)."""
        slots = np.asarray(self.slot_of)[self.team.held, ::-1].tolist()
        return dict(zip(map(tuple, slots), self.spins, strict=True))

    def save(self) -> Tree:
        holds_best = self.best_walker in self.team.held
        return {
            "packed_axis": self.order[0],
            "walker_at": np.array(self.walker_at),
            "best_walker": self.best_walker,
            **self._save_best_energy(),
            "states": self.storage.shards((self.rungs, self.replicas), self._held()),
            "best_state": self.storage.shards((), {(): self.best} if holds_best else {}),
        }

    def restore(self, tree: Tree) -> None:
        check_packing(tree, "packed_axis", self.order[0])
        at = np.asarray(self.walker_at)
        at[:] = stored.permutations(tree, "walker_at", at.shape, None)
        slots = np.asarray(self.slot_of)
        slots[at, 0], slots[at, 1] = np.indices(at.shape)
        best_walker = stored.whole(tree, "best_walker", 0, at.size - 1)
        self.storage.read(tree, "best_state", (), {(): self.best} if self.team.held else {})
        self.put(self.best)
        self._adopt_as_best(tree)
        self.best_walker = best_walker
        self.storage.read(tree, "states", (self.rungs, self.replicas), self._held())


def _set_up_memory(hamiltonian: Hamiltonian) -> int:
    """The bytes of any given arrays, of their statistics, and of the pieces being worked on."""
    given = np.asarray(hamiltonian.couplings).nbytes + np.asarray(hamiltonian.field).nbytes
    pieces = min(hamiltonian.geometry.sites, PIECE_SITES) * term_count(hamiltonian)
    return 4 * given + 100 * pieces
