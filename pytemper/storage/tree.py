"""What is stored: nested dictionaries of numbers, text and arrays, whole or in pieces."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pytemper.parallel.spread import Spread
from pytemper.parallel.world import World

Tree = dict[str, Any]
Piece = tuple[tuple[int | slice, ...], NDArray[Any]]
PIECE_BYTES = 2**23


@dataclass(frozen=True)
class Shards:
    """An array that no rank holds whole. `pieces` are this rank's, made one at a time."""

    shape: tuple[int, ...]
    dtype: DTypeLike
    pieces: Iterable[Piece]


@dataclass(frozen=True)
class Branches:
    """A group of trees that no rank holds whole. `pieces` are this rank's, each with its name."""

    pieces: Iterable[tuple[str, Tree]]


def over_samples(part: NDArray[Any], spread: Spread, axis: int = -1) -> NDArray[Any] | Shards:
    """An array of which each rank has its own samples, along `axis`. It is joined in slabs."""
    if spread.world.size == 1:
        return part
    axis %= part.ndim
    shape = (*part.shape[:axis], spread.total, *part.shape[axis + 1 :])
    sizes = [math.prod(shape[lead:]) * part.itemsize for lead in range(axis)]
    lead = sum(size > PIECE_BYTES for size in sizes)

    def slabs() -> Iterator[Piece]:
        for index in np.ndindex(shape[:lead]):
            slab = spread.collect(part[index], axis - lead)
            if spread.world.rank == 0:
                yield index, slab

    return Shards(shape, part.dtype, slabs())


def funnelled(tree: Tree, world: World) -> Tree:
    """The tree with every rank's pieces passed to rank 0. All ranks must `drain` it."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Shards | Branches):
            pieces: Any = world.funnel(leaf.pieces)
            return replace(leaf, pieces=pieces)
        return funnelled(leaf, world) if isinstance(leaf, dict) else leaf

    return {name: convert(leaf) for name, leaf in tree.items()}


def _in_pieces(tree: Tree) -> Iterator[tuple[Tree, str]]:
    for name, leaf in tree.items():
        if isinstance(leaf, dict):
            yield from _in_pieces(leaf)
        elif isinstance(leaf, Shards | Branches):
            yield tree, name


def drain(tree: Tree) -> None:
    """Use up the pieces that are left, so that no rank waits to send one."""
    for branch, name in _in_pieces(tree):
        for _ in branch[name].pieces:
            pass


def assembled(tree: Tree, world: World) -> Tree:
    """The tree, with its pieces joined on rank 0."""
    tree = funnelled(tree, world)
    if world.rank > 0:
        drain(tree)
        return {}
    for group, name in list(_in_pieces(tree)):
        leaf = group[name]
        group[name] = {} if isinstance(leaf, Branches) else np.zeros(leaf.shape, leaf.dtype)
        for index, piece in leaf.pieces:
            group[name][index] = piece
    return tree
