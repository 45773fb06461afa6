"""A block's states in the lattice's own order of axes: as they are stored, and as plain arrays."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from pytemper.core.arrays import Array, Ints
from pytemper.kernels.spins_torus import HaloExchange
from pytemper.spins.engines.block_layout import CHUNK, Block, Piece
from pytemper.spins.packing import Words, check_words
from pytemper.storage import tree as trees
from pytemper.storage.tree import Shards, Tree

STORED_PIECE_SITES = 2**22
T = TypeVar("T")
# This rank's blocks of a stored array's states, by their index along its leading axes.
Held = Mapping[tuple[int, ...], Words]


class BlockStates:
    """Axis a of the block is axis `order[a]` of the lattice. Its axis 0 is stored in bytes."""

    def __init__(self, block: Block, order: list[int], halo: HaloExchange) -> None:
        self.block, self.order, self.halo = block, order, halo
        self._row_order = [*order[1:], order[0]]
        self._stored_shape = self.by_axis([-(-block.shape[0] // 8), *block.shape[1:]])

    def by_axis(self, by_block_axis: Sequence[T]) -> list[T]:
        return [by_block_axis[self.order.index(axis)] for axis in range(len(self.order))]

    def to_rows(self, values: Array) -> Array:
        """[any, *lattice axes] in row order."""
        return values.transpose(0, *(axis + 1 for axis in self._row_order))

    def from_rows(self, values: Array) -> Array:
        return values.transpose(np.argsort(self._row_order))

    @cached_property
    def chunk_table(self) -> tuple[Ints, int]:
        """The `chunks` and `step` of `Blocks.copy_plain`."""
        shape, piece = self.by_axis(self.block.shape), self.block.piece(self.block.box)
        strides = [math.prod(shape[axis + 1 :]) for axis in self._row_order]
        packed, *rows = piece.box
        at = np.ix_(*map(np.array, (*rows, packed[::CHUNK])))
        first = sum(x * stride for x, stride in zip(at, strides, strict=True))
        lengths = np.minimum(packed.stop - at[-1], CHUNK)
        columns = np.broadcast_arrays(piece.words, piece.odd_rows, first, lengths)
        return np.stack(columns, -1).reshape(-1, 4), strides[-1]

    def _stored_index(self, piece: Piece) -> tuple[slice, ...]:
        packed = range(piece.box[0].start // 8, -(-piece.box[0].stop // 8))
        return tuple(slice(r.start, r.stop) for r in self.by_axis([packed, *piece.box[1:]]))

    def _stored_pieces(self, states: Held) -> Iterator[trees.Piece]:
        for lead, state in states.items():
            for piece in self.block.pieces(STORED_PIECE_SITES):
                data = np.ascontiguousarray(piece.read(state)).view(np.uint8)
                data = self.from_rows(data[..., : math.ceil(len(piece.box[0]) / 8)])
                yield (*lead, *self._stored_index(piece)), data

    def shards(self, lead: tuple[int, ...], states: Held) -> Shards:
        """An array to store, whose leading axes have the shape `lead`."""
        return Shards((*lead, *self._stored_shape), np.uint8, self._stored_pieces(states))

    def read(self, tree: Tree, name: str, lead: tuple[int, ...], states: Held) -> None:
        """Fill `states` from such an array."""
        whole = check_words(tree, name, (*lead, *self._stored_shape), np.uint8)
        for index, state in states.items():
            for piece in self.block.pieces(STORED_PIECE_SITES):
                data = self.to_rows(whole[(*index, *self._stored_index(piece))][None])[0]
                chunks = np.zeros(piece.words.shape, "<u8")
                chunks.view(np.uint8)[..., : data.shape[-1]] = data
                piece.write(state, chunks)
            self.halo.fill(state)
