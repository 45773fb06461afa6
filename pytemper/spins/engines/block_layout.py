"""Where each site of a rank's block lies in memory.

Axes are reordered so that axis 0, the packed one, is cut into chunks of 64 sites. A chunk of a row
is two 32-bit words, one for each parity of the sum of a site's coordinates; bit b is site 2b or
2b + 1. Each parity's words form a grid with a halo, one word deep, all round. Vectors run along
the last axis, so that neighbours are unaligned loads. What belongs to a vector alone (masks,
coefficients, streams) is stored by vector, aligned.

Pieces of the block go in and out in row order: axes 1, 2, ..., then the packed one.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.core.arrays import Array, Ints
from pytemper.kernels import numerics
from pytemper.spins.engines.terms import PIECE_SITES
from pytemper.spins.packing import Words

CHUNK = 64
LANES: int = numerics.lanes
_SHUFFLES = [(1, 0x2222222222222222), (2, 0x0C0C0C0C0C0C0C0C), (4, 0x00F000F000F000F0)]
_SHUFFLES += [(8, 0x0000FF000000FF00), (16, 0x00000000FFFF0000)]


def axis_order(shape: Sequence[int]) -> list[int]:
    """The axis that fills chunks best, then the others, the longest last."""
    packed = max(range(len(shape)), key=lambda a: (shape[a] / -(-shape[a] // CHUNK) // 8, a))
    return [packed, *sorted(set(range(len(shape))) - {packed}, key=lambda a: (shape[a], a))]


def _shuffle(chunks: Array, steps: Sequence[tuple[int, int]]) -> NDArray[np.uint64]:
    """Move even bits to the low half and odd ones to the high or, with steps reversed, back."""
    for shift, mask in steps:
        moved = (chunks ^ chunks >> shift) & mask
        chunks = chunks ^ moved ^ moved << shift
    return chunks


def pack(bits: Array) -> NDArray[np.uint64]:
    """Truth values along the last axis, as chunks."""
    chunks = np.zeros((*bits.shape[:-1], -(-bits.shape[-1] // CHUNK) * 8), np.uint8)
    chunks[..., : -(-bits.shape[-1] // 8)] = np.packbits(bits, -1, "little")
    return chunks.view("<u8")


@dataclass(frozen=True)
class Piece:
    """A box of whole chunks within a block. Its arrays are in row order."""

    box: list[range]  # of global sites, packed axis first
    words: Ints  # the place of each chunk in a parity's grid
    odd_rows: NDArray[np.bool_]

    def split(self, chunks: NDArray[np.uint64]) -> Words:
        """[..., *piece] chunks as [parity, ..., *piece] words."""
        halves = _shuffle(chunks, _SHUFFLES)
        even, odd = halves.astype(np.uint32), (halves >> 32).astype(np.uint32)
        return np.array([np.where(self.odd_rows, odd, even), np.where(self.odd_rows, even, odd)])

    def read(self, state: Words) -> NDArray[np.uint64]:
        """The piece's chunks of a state, with zeros past the end of the box."""
        first, second = state.reshape(2, -1)[:, self.words].astype(np.uint64)
        halves = np.where(self.odd_rows, second | first << 32, first | second << 32)
        return _shuffle(halves, _SHUFFLES[::-1]) & pack(np.ones(len(self.box[0]), bool))

    def write(self, state: Words, chunks: NDArray[np.uint64]) -> None:
        state.reshape(2, -1)[:, self.words] = self.split(chunks)


class Block:
    """The layout of `box`, a part of a lattice of `shape`. All arguments are packed axis first."""

    def __init__(self, shape: Sequence[int], periodic: Sequence[bool], box: list[range]) -> None:
        self.shape, self.periodic, self.box = shape, periodic, box
        self.origin, self.size = [r.start for r in box], [len(r) for r in box]
        self.counts = [-(-self.size[0] // CHUNK), *self.size[1:]]
        padded = [count + 2 for count in self.counts]
        self.strides = [math.prod(padded[axis + 1 :]) for axis in range(len(shape))]
        self.words = math.prod(padded) + LANES
        # The same on every rank, since a word's stream gives a draw to each of its bits.
        self.bits = min(32, -(-shape[0] // 2))
        self._lay_vectors()
        self._mark_sites()

    def _lay_vectors(self) -> None:
        """Cover the grid with runs of vectors. Short rows are run together, halo and all."""

        def per_run(axis: int) -> int:
            last = sum(
                (n - 1) * s for n, s in list(zip(self.counts, self.strides, strict=True))[axis:]
            )
            return last // LANES + 1

        self._fold = min(
            reversed(range(len(self.counts))), key=lambda a: math.prod(self.counts[:a]) * per_run(a)
        )
        self._per_run = per_run(self._fold)
        starts = np.array(sum(self.strides))
        for axis in range(self._fold):
            starts = starts[..., None] + np.arange(self.counts[axis]) * self.strides[axis]
        self.starts = (starts[..., None] + np.arange(self._per_run) * LANES).ravel()

    def _mark_sites(self) -> None:
        """Find each word's global number and sites, and the passes that make a sweep.

        An odd periodic side joins two sites of one parity. So sites on the last plane of an odd
        number of such axes, the seam, wait for two small passes of their own.
        """
        vectors = len(self.starts)
        self.places = numerics.aligned_zeros((vectors, LANES))
        self.masks = numerics.aligned_zeros((2, vectors, LANES))
        odd = [a for a, side in enumerate(self.shape) if side % 2 and self.periodic[a]]
        seam = np.zeros_like(self.masks) if odd else self.masks[:, :0]
        extents = [-(-self.shape[0] // CHUNK), *self.shape[1:]]
        for piece in self.pieces(16 * PIECE_SITES):
            slots, at = self.slots(piece), self._word_coordinates(piece.box)
            number = np.ravel_multi_index(at, extents)
            self.places.reshape(-1)[slots] = 2 * number + piece.odd_rows
            x = np.arange(piece.box[0].start, piece.box[0].stop)
            sites = np.broadcast_to(pack(x >= 0), slots.shape)
            self.masks.reshape(2, -1)[:, slots] = piece.split(sites)
            if odd:
                last = sites & pack((x == self.shape[0] - 1) & (0 in odd))
                for axis in set(odd) - {0}:
                    last = np.where(at[axis] == self.shape[axis] - 1, last ^ sites, last)
                seam.reshape(2, -1)[:, slots] = piece.split(last)
        everywhere = np.arange(vectors, dtype=np.int32)
        bulk = self.masks ^ seam if odd else self.masks
        self.passes = [(parity, everywhere, bulk[parity]) for parity in range(2)]
        for parity in range(2 if odd else 0):
            touched = everywhere[seam[parity].any(1)]
            self.passes.append((parity, touched, np.ascontiguousarray(seam[parity, touched])))

    def _word_coordinates(self, box: list[range]) -> list[Ints]:
        """The global chunk number and row coordinates, which broadcast to row order."""
        chunks = range(box[0].start // CHUNK, -(-box[0].stop // CHUNK))
        *rows, chunk = np.ix_(*(np.arange(r.start, r.stop) for r in (*box[1:], chunks)))
        return [chunk, *rows]

    def _local(self, box: list[range]) -> list[Ints]:
        first = [self.origin[0] // CHUNK, *self.origin[1:]]
        return [x - start for x, start in zip(self._word_coordinates(box), first, strict=True)]

    def piece(self, box: list[range]) -> Piece:
        """`box` starts on a chunk, and may take in the halo after the block."""
        words: Any = sum((x + 1) * s for x, s in zip(self._local(box), self.strides, strict=True))
        return Piece(box, words, np.asarray(sum(self._word_coordinates(box)[1:])) % 2 == 1)

    def pieces(self, sites: int = PIECE_SITES) -> Iterator[Piece]:
        """The block in pieces of about this many sites, with rows as whole as may be."""
        room, cuts = sites // CHUNK, []
        for axis in (0, *range(len(self.box) - 1, 0, -1)):
            step = max(1, min(room, self.counts[axis]))
            room //= step
            step *= CHUNK if axis == 0 else 1
            cuts.append([self.box[axis][i : i + step] for i in range(0, self.size[axis], step)])
        for *rows, packed in itertools.product(*cuts[::-1]):
            yield self.piece([packed, *rows])

    def slots(self, piece: Piece) -> Ints:
        """For each chunk of a piece, LANES times its vector plus its lane."""
        run: Any = 0
        along: Any = 0
        for axis, x in enumerate(self._local(piece.box)):
            if axis < self._fold:
                run = run * self.counts[axis] + x
            else:
                along = along + x * self.strides[axis]
        return run * self._per_run * LANES + along

    def sites(self, local: Sequence[Ints]) -> Ints:
        """For these coordinates within the block, 64 times the chunk's word plus the site's bit."""
        grid = (local[0] // CHUNK, *local[1:])
        word = sum((x + 1) * s for x, s in zip(grid, self.strides, strict=True))
        return CHUNK * word + local[0] % CHUNK

    def odd_rows(self) -> Ints:
        """For each word of one chunk's grid, the halo included, the parity of its row."""
        rows = np.indices([count + 2 for count in self.counts[1:]]).sum(0)
        return (rows.ravel() + sum(self.origin[1:]) - len(self.origin[1:])) % 2

    def plane_coordinates(self, axis: int) -> Ints:
        """The global coordinate of each plane of an axis, in the order that `TorusPairs` counts."""
        planes = np.arange(max(CHUNK * self.counts[0], *self.counts))
        if axis == 0:
            planes = planes // CHUNK * CHUNK + planes % 32 * 2 + planes // 32 % 2
        return self.origin[axis] + planes

    def word_planes(self) -> NDArray[np.int32]:
        """[word, axis]: the local coordinates of each word's first site."""
        planes = np.indices([count + 2 for count in self.counts], np.int32) - 1
        planes[0] *= CHUNK
        return planes.reshape(len(self.counts), -1).T.copy()
