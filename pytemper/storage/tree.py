"""What is stored: nested dictionaries whose leaves are numbers, text, arrays or shards."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pytemper.parallel.world import World

Tree = dict[str, Any]
Piece = tuple[tuple[int | slice, ...], NDArray[Any]]


@dataclass(frozen=True)
class Shards:
    """An array that no rank holds whole. `pieces` are this rank's, made one at a time."""

    shape: tuple[int, ...]
    dtype: DTypeLike
    pieces: Iterable[Piece]


def funnelled(tree: Tree, world: World) -> Tree:
    """The tree with every rank's pieces in rank 0's shards. All ranks must `drain` it."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Shards):
            return Shards(leaf.shape, leaf.dtype, world.funnel(leaf.pieces))
        return funnelled(leaf, world) if isinstance(leaf, dict) else leaf

    return {name: convert(leaf) for name, leaf in tree.items()}


def _shards(tree: Tree) -> Iterator[tuple[Tree, str]]:
    for name, leaf in tree.items():
        if isinstance(leaf, dict):
            yield from _shards(leaf)
        elif isinstance(leaf, Shards):
            yield tree, name


def drain(tree: Tree) -> None:
    """Use up the pieces that are left, so that no rank waits to send one."""
    for branch, name in _shards(tree):
        for _ in branch[name].pieces:
            pass


def assembled(tree: Tree, world: World) -> Tree:
    """The tree, with its shards joined into arrays on rank 0."""
    tree = funnelled(tree, world)
    if world.rank > 0:
        drain(tree)
        return {}
    for branch, name in _shards(tree):
        whole = np.zeros(branch[name].shape, branch[name].dtype)
        for index, piece in branch[name].pieces:
            whole[index] = piece
        branch[name] = whole
    return tree
