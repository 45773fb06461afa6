"""Walkers of many disorder samples, in bits and lanes, with the samples spread over ranks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pytemper.kernels import compiled
from pytemper.models import spins
from pytemper.models.base import Request
from pytemper.parallel.spread import Spread
from pytemper.parallel.torus import portion
from pytemper.parallel.world import World
from pytemper.storage.tree import Piece, Shards, Tree

if TYPE_CHECKING:
    from pytemper.models.lattice import Lattice

LANES: int = compiled.lanes
# The samples of a word share random numbers, so error bars resample whole words.
FEWEST_WORDS = 8
MOST_LANES = 16  # that words must fill on any processor, since results depend on the packing
MOST_SITES = 2**24


@dataclass(frozen=True)
class Packing:
    """How samples fill words, and words the tiles that ensemble.pxi describes."""

    bits: int
    words: int
    pack: int
    vectors: int

    @classmethod
    def of(cls, lattice: "Lattice", rungs: int) -> "Packing":
        fewest = max(FEWEST_WORDS, MOST_LANES // rungs)
        bits = min(max(lattice.samples // fewest, 1), 32) if lattice.samples_differ else 1
        words = -(-lattice.samples // bits)
        return cls(bits, words, max(min(LANES // rungs, words), 1), -(-rungs // LANES))


def _pack_samples(flags: NDArray[np.bool_], bits: int) -> NDArray[np.uint32]:
    """[sample, ...] truth values as [word, ...]."""
    words = np.zeros((-(-len(flags) // bits), *flags.shape[1:]), np.uint32)
    for bit in range(min(bits, len(flags))):
        words[: len(flags[bit::bits])] |= flags[bit::bits].astype(np.uint32) << bit
    return words


class EnsembleWalkers(spins.Spins, compiled.Ensemble):
    """This rank's words of samples."""

    @staticmethod
    def useful_ranks(lattice: "Lattice", request: Request, ranks: int) -> int:
        return min(ranks, Packing.of(lattice, request.rungs).words)

    @staticmethod
    def memory(lattice: "Lattice", request: Request, ranks: int) -> int:
        if lattice.sites > MOST_SITES:
            raise ValueError("the lattice is too large: an ensemble takes at most 2^24 sites")
        packing, terms = Packing.of(lattice, request.rungs), spins.term_count(lattice)
        coefficients = terms + packing.bits * lattice.fixed_point.limbs * terms
        tile = 3 * request.chains * packing.vectors * LANES
        tile += coefficients * (LANES if packing.pack > 1 else 1)
        tiles = -(-packing.words // (ranks * packing.pack))
        return 4 * lattice.sites * (tiles * tile + 2 * LANES + 8 * packing.bits * terms)

    def __init__(self, lattice: "Lattice", request: Request, world: World) -> None:
        self.lattice, self.packing = lattice, Packing.of(lattice, request.rungs)
        bits, pack = self.packing.bits, self.packing.pack
        self.words = portion(self.packing.words, world.size, world.rank)
        samples = self._samples_in(self.words)
        self.spread = Spread(world, samples, lattice.samples)
        self.layout = {"layout": "ensemble", "ranks_used": world.size}
        axes = spins.wave_axes(lattice.shape)
        side = max(lattice.shape)
        super().__init__(
            *(request.seed, request.chains, request.rungs, len(samples), samples.start),
            **spins.kernel_options(lattice, request),
            wave_axes=np.array(axes, np.int64),
            waves=np.array([spins.wave(side, np.arange(side))] * len(axes)),
        )
        # Sites go one colour after the other, so that no update waits for the one before.
        self.order = np.argsort(np.indices(lattice.shape).sum(0).ravel() % 2, kind="stable")
        self.position = np.argsort(self.order).reshape(lattice.shape)
        self.tiles = -(-len(self.words) // pack)
        shape = (self.tiles, request.chains, self.packing.vectors, lattice.sites, LANES)
        self.spins = compiled.aligned_zeros(shape)
        self.best = np.zeros((len(self.words), lattice.sites), np.uint32)
        planes = np.array([np.moveaxis(self.position, axis, 0).ravel() for axis in axes], np.int32)
        tables = (self._neighbours(), *self._coefficients(), planes * LANES)
        self.attach(bits, pack, self.spins, self.best, *tables)
        self._start(request.initial_state)

    def _samples_in(self, words: range) -> range:
        bits = self.packing.bits
        return range(words.start * bits, min(words.stop * bits, self.lattice.samples))

    def _batches(self) -> Iterator[range]:
        """This rank's words, a few at a time."""
        step = max(1, spins.PIECE_SITES // (self.lattice.sites * self.packing.bits))
        return (self.words[i : i + step] for i in range(0, len(self.words), step))

    def _neighbours(self) -> NDArray[np.int32]:
        """At an open end, a site is its own neighbour."""
        columns = []
        for axis, side in enumerate(self.lattice.shape):
            mode: Any = "wrap" if self.lattice.periodic[axis] else "clip"
            for step in (1, -1):
                near = self.position.take(np.arange(side) + step, axis, mode=mode)
                columns.append(near.ravel()[self.order])
        return (np.stack(columns, 1) * LANES).astype(np.int32)

    def _coefficients(self) -> tuple[NDArray[np.uint32], NDArray[np.int32]]:
        lattice, fixed = self.lattice, self.lattice.fixed_point
        bits, pack, count = self.packing.bits, self.packing.pack, spins.term_count(lattice)
        lanes = LANES if pack > 1 else 1
        signs = compiled.aligned_zeros((self.tiles, lattice.sites, count, lanes))
        shape = (self.tiles, lattice.sites, bits, fixed.limbs, count, lanes)
        weights = compiled.aligned_zeros(shape, np.int32)
        total = spins.unit_weights(lattice).repeat(self.samples, 1)
        for batch in self._batches():
            samples = self._samples_in(batch)
            box = [range(side) for side in lattice.shape]
            terms = spins.site_terms(lattice, box, samples, range(lattice.ndim))
            terms = terms.reshape(count, len(samples), -1).take(self.order, 2)
            negative = _pack_samples(terms.swapaxes(0, 1) < 0, bits)
            if fixed.limbs:
                table = fixed.weights(terms)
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
        self.weight = total
        return signs.reshape(self.tiles, -1), weights.reshape(self.tiles, -1)

    def _seat(self, word: int) -> tuple[Any, ...]:
        """The index into `spins` that gives a word as [rung, chain, site]."""
        tile, seat = divmod(word - self.words.start, self.packing.pack)
        columns = seat * self.rungs + np.arange(self.rungs)
        return tile, slice(None), columns // LANES, slice(None), columns % LANES

    def _start(self, states: NDArray[np.int8] | None) -> None:
        slots = np.arange(self.rungs * self.chains, dtype=np.uint32)
        sites = np.arange(self.lattice.sites, dtype=np.uint32)
        for word in self.words:
            if states is None:
                key = (self.seed, compiled.purposes["start"], np.array([word], np.uint64))
                words = compiled.random_words(*key, sites, slots, 1)
            else:
                down = states.reshape(len(states), -1)[:, self.order] < 0
                if self.lattice.samples == 1:
                    words = down[slots % len(states)]
                else:
                    samples = np.array(self._samples_in(range(word, word + 1))) % len(states)
                    words = _pack_samples(down[samples], self.packing.bits).repeat(len(slots), 0)
            self.spins[self._seat(word)] = words.reshape(self.rungs, self.chains, -1)

    def _fine_best_energy(self) -> NDArray[np.int64]:
        box, sums = [range(side) for side in self.lattice.shape], []
        wrapped = np.pad(self.position, (0, 1), mode="wrap")
        for batch in self._batches():
            samples = self._samples_in(batch)
            words = self.best[np.array(batch) - self.words.start][:, wrapped]
            down = spins.unpack_samples(words, 0, self.packing.bits, len(samples)).view(np.int8)
            sums.append(spins.fine_energy(self.lattice, box, samples, (1 - 2 * down).astype("i1")))
        return np.concatenate(sums, 1)

    def _stored_states(self) -> Iterator[Piece]:
        for word in self.words:
            used = np.uint32(2 ** len(self._samples_in(range(word, word + 1))) - 1)
            states = self.spins[self._seat(word)].take(self.position, 2) & used
            yield (slice(None), slice(None), word), states

    def save(self) -> Tree:
        shape = (self.packing.words, *self.lattice.shape)
        best = (slice(self.words.start, self.words.stop),), self.best.take(self.position, 1)
        return {
            "samples_per_word": self.packing.bits,
            **self._save_best(),
            "states": Shards((self.rungs, self.chains, *shape), np.uint32, self._stored_states()),
            "best_state": Shards(shape, np.uint32, [best]),
        }

    def restore(self, tree: Tree) -> None:
        self._restore_best(tree)
        mine = slice(self.words.start, self.words.stop)
        self.best[:] = tree["best_state"][mine].reshape(len(self.words), -1)[:, self.order]
        states = tree["states"][:, :, mine].reshape(self.rungs, self.chains, len(self.words), -1)
        for i, word in enumerate(self.words):
            self.spins[self._seat(word)] = states[:, :, i].take(self.order, 2)
