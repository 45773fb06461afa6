"""Walkers of many disorder samples, in bits and lanes, with the samples spread over ranks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.core.arrays import Array, Ints
from pytemper.core.walkers import Request
from pytemper.kernels import numerics, spins_ensemble
from pytemper.kernels.purposes import Purpose
from pytemper.kernels.spins_pairs import EnsemblePairs
from pytemper.parallel.spread import Spread
from pytemper.parallel.torus import portion
from pytemper.parallel.world import World
from pytemper.spins.couplings import Hamiltonian
from pytemper.spins.engines.base import LatticeWalkers, check_packing
from pytemper.spins.engines.terms import PIECE_SITES, site_terms, term_count, unit_weights
from pytemper.spins.packing import (
    Spins,
    Words,
    bits_of,
    check_words,
    pack_words,
    spins_of,
    unpack_words,
)
from pytemper.storage.tree import Piece, Shards, Tree

LANES = numerics.lanes
# The samples of a word share random numbers, so error bars resample whole words.
FEWEST_WORDS = 8
MOST_LANES = 16  # that words must fill on any processor, since results depend on the packing
MOST_SITES = 2**24


@dataclass(frozen=True)
class Packing:
    """How samples fill words, and words the tiles that the compiled `Ensemble` describes."""

    bits: int
    words: int
    pack: int
    vectors: int

    @classmethod
    def of(cls, hamiltonian: Hamiltonian, rungs: int) -> "Packing":
        fewest = max(FEWEST_WORDS, MOST_LANES // rungs)
        bits = min(max(hamiltonian.samples // fewest, 1), 32) if hamiltonian.samples_differ else 1
        words = -(-hamiltonian.samples // bits)
        return cls(bits, words, max(min(LANES // rungs, words), 1), -(-rungs // LANES))


class EnsembleWalkers(LatticeWalkers, spins_ensemble.Ensemble):
    """This rank's words of samples."""

    @staticmethod
    def useful_ranks(hamiltonian: Hamiltonian, request: Request, ranks: int) -> int:
        return min(ranks, Packing.of(hamiltonian, request.rungs).words)

    @staticmethod
    def memory(hamiltonian: Hamiltonian, request: Request, ranks: int) -> int:
        if hamiltonian.geometry.sites > MOST_SITES:
            raise ValueError("the lattice is too large: an ensemble takes at most 2^24 sites")
        packing, terms = Packing.of(hamiltonian, request.rungs), term_count(hamiltonian)
        coefficients = terms + packing.bits * hamiltonian.fixed_point.limbs * terms
        tile = 4 * request.replicas * packing.vectors * LANES
        tile += coefficients * (LANES if packing.pack > 1 else 1)
        tiles = -(-packing.words // (ranks * packing.pack))
        signs_only = hamiltonian.family in ("ferro", "bimodal") and not hamiltonian.has_field
        tables = 2 * LANES + 8 * terms + packing.bits * terms * (2 if signs_only else 12)
        counts = 200 * request.replicas * request.rungs * tiles * packing.pack * packing.bits
        pieces = 100 * terms * min(hamiltonian.geometry.sites * hamiltonian.samples, PIECE_SITES)
        return (
            4 * hamiltonian.geometry.sites * (tiles * (tile + 2 * packing.pack) + tables)
            + counts
            + pieces
        )

    def __init__(self, hamiltonian: Hamiltonian, request: Request, world: World) -> None:
        self.hamiltonian, self.packing = hamiltonian, Packing.of(hamiltonian, request.rungs)
        self.words = portion(self.packing.words, world.size, world.rank)
        spread = Spread(world, self._samples_in(self.words), hamiltonian.samples)
        super().__init__(hamiltonian, request, spread)
        self.tables, sites = self.geometry.tables(), self.geometry.sites
        self.tiles = -(-len(self.words) // self.packing.pack)
        shape = (self.tiles, self.replicas, self.packing.vectors, sites, LANES)
        self.spins = numerics.aligned_zeros(shape)
        self.best = np.zeros((len(self.words), sites), np.uint32)
        tables = (_offsets(self.tables.neighbours), *self._coefficients())
        self.attach(self.packing.bits, self.packing.pack, self.spins, self.best, *tables)
        self._start(request.initial_state)

    @property
    def layout(self) -> dict[str, Any]:
        return {"layout": "ensemble", "ranks_used": self.spread.world.size}

    def pairs(self) -> EnsemblePairs:
        tables = self.tables
        return EnsemblePairs(self, self.geometry.links, tables.waves, _offsets(tables.planes))

    def _samples_in(self, words: range) -> range:
        bits = self.packing.bits
        return range(words.start * bits, min(words.stop * bits, self.hamiltonian.samples))

    def _batches(self) -> Iterator[range]:
        """This rank's words, a few at a time."""
        step = max(1, PIECE_SITES // (self.geometry.sites * self.packing.bits))
        return (self.words[i : i + step] for i in range(0, len(self.words), step))

    def _coefficients(self) -> tuple[Words, NDArray[np.int32]]:
        """The [tile, ...] signs and weights of the terms, as `VectorLattice` lays them out."""
        fixed = self.fixed_point
        bits, pack, count = self.packing.bits, self.packing.pack, self.term_count
        lanes = LANES if pack > 1 else 1
        signs = numerics.aligned_zeros((self.tiles, self.geometry.sites, count, lanes))
        shape = (self.tiles, self.geometry.sites, bits, fixed.limbs, count, lanes)
        weights = numerics.aligned_zeros(shape, np.int32)
        total = unit_weights(self.hamiltonian).repeat(self.samples, 1)
        for batch in self._batches():
            samples = self._samples_in(batch)
            terms = site_terms(
                self.hamiltonian, self.geometry.box, samples, range(self.geometry.ndim)
            )
            terms = terms.reshape(count, len(samples), -1).take(self.tables.order, 2)
            negative = pack_words(terms.swapaxes(0, 1) < 0, bits)
            if fixed.limbs:
                table = fixed.sizes(terms)
                first = samples.start - self.first_sample
                forward = table[:, ::2].sum((1, 3), np.int64)
                total[: fixed.limbs, first : first + len(samples)] = forward
            for i, word in enumerate(batch):
                tile, seat = divmod(word - self.words.start, pack)
                columns = slice(seat * self.rungs, (seat + 1) * self.rungs)
                signs[tile, ..., columns] = negative[i].T[..., None]
                if fixed.limbs:
                    part = table[:, :, i * bits : (i + 1) * bits].transpose(3, 2, 0, 1)
                    weights[tile, :, : part.shape[1], ..., columns] = part[..., None]
        np.asarray(self.total_weight)[:] = total
        return signs.reshape(self.tiles, -1), weights.reshape(self.tiles, -1)

    def _seat(self, word: int) -> tuple[Any, ...]:
        """The index into `spins` that gives a word as [rung, replica, site]."""
        tile, seat = divmod(word - self.words.start, self.packing.pack)
        columns = seat * self.rungs + np.arange(self.rungs)
        return tile, slice(None), columns // LANES, slice(None), columns % LANES

    def _start(self, states: Spins | None) -> None:
        slots = np.arange(self.rungs * self.replicas, dtype=np.uint32)
        sites = np.arange(self.geometry.sites, dtype=np.uint32)
        for word in self.words:
            if states is None:
                key = (self.seed, Purpose.START, np.array([word], np.uint64))
                words = numerics.random_words(*key, sites, slots, 1)
            else:
                down = states.reshape(len(states), -1)[:, self.tables.order] < 0
                if self.hamiltonian.samples == 1:
                    words = down[slots % len(states)]
                else:
                    samples = np.array(self._samples_in(range(word, word + 1))) % len(states)
                    words = pack_words(down[samples], self.packing.bits).repeat(len(slots), 0)
            self.spins[self._seat(word)] = words.reshape(self.rungs, self.replicas, -1)

    def _columns(self) -> tuple[Ints, Ints, Ints]:
        """The tile, vector and lane of each [word, rung]."""
        tiles, seats = np.divmod(np.arange(len(self.words))[:, None], self.packing.pack)
        vectors, lanes = np.divmod(seats * self.rungs + np.arange(self.rungs), LANES)
        return tiles, vectors, lanes

    def _put_words(self, words: Words) -> None:
        """Set the walkers to [word, rung, replica, flat site] words, which may broadcast."""
        tiles, vectors, lanes = self._columns()
        self.spins[tiles, :, vectors, :, lanes] = words.take(self.tables.order, -1)

    def copy(self, targets: Ints, sources: Ints) -> None:
        def index(slots: Ints) -> tuple[Any, ...]:
            replicas, rungs = np.divmod(slots, self.rungs)
            return tiles, replicas, vectors[:, rungs], slice(None), lanes[:, rungs]

        tiles, vectors, lanes = self._columns()
        self.spins[index(targets)] = self.spins[index(sources)]

    def states(self) -> Spins:
        tiles, vectors, lanes = self._columns()
        words = self.spins[tiles, :, vectors, :, lanes].take(self.tables.numbers, -1)
        down = unpack_words(words, self.packing.bits, self.samples)
        return spins_of(np.ascontiguousarray(down.swapaxes(0, 2)))

    def set_states(self, states: Array) -> None:
        slots = (self.replicas, self.rungs, self.samples)
        down = bits_of(states, (*slots, *self.geometry.shape)).reshape(*slots, -1)
        self._put_words(pack_words(down.swapaxes(0, 2), self.packing.bits))

    def _precise_best_energy(self) -> Ints:
        wrapped, sums = np.pad(self.tables.numbers, (0, 1), mode="wrap"), []
        for batch in self._batches():
            samples = self._samples_in(batch)
            words = self.best[np.array(batch) - self.words.start][:, wrapped]
            states = spins_of(unpack_words(words, self.packing.bits, len(samples)))
            sums.append(self.hamiltonian.precise_energy(self.geometry.box, samples, states))
        return np.concatenate(sums, 1)

    def _stored_states(self) -> Iterator[Piece]:
        for word in self.words:
            used = np.uint32(2 ** len(self._samples_in(range(word, word + 1))) - 1)
            states = self.spins[self._seat(word)].take(self.tables.numbers, 2) & used
            yield (slice(None), slice(None), word), states

    def save(self) -> Tree:
        shape = (self.packing.words, *self.geometry.shape)
        best = (slice(self.words.start, self.words.stop),), self.best.take(self.tables.numbers, 1)
        return {
            "samples_per_word": self.packing.bits,
            **self._save_best_energy(),
            "states": Shards((self.rungs, self.replicas, *shape), np.uint32, self._stored_states()),
            "best_state": Shards(shape, np.uint32, [best]),
        }

    def restore(self, tree: Tree) -> None:
        check_packing(tree, "samples_per_word", self.packing.bits)
        shape, words = (self.packing.words, *self.geometry.shape), len(self.words)
        mine = slice(self.words.start, self.words.stop)
        best = check_words(tree, "best_state", shape, np.uint32)[mine].reshape(words, -1)
        self.best[:] = best.take(self.tables.order, 1)
        self._put_words(best[:, None, None])
        self._adopt_as_best(tree)
        states = check_words(tree, "states", (self.rungs, self.replicas, *shape), np.uint32)
        states = states[:, :, mine].reshape(self.rungs, self.replicas, words, -1)
        self._put_words(np.moveaxis(states, 2, 0))


def _offsets(numbers: Ints) -> NDArray[np.int32]:
    """Where the vectors of these sites begin."""
    return numbers.astype(np.int32) * np.int32(LANES)
