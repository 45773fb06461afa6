"""Checks of a checkpoint's contents, since kernels trust their indices and sizes.

Every rank checks the whole of a value, not just its own part, so that all find the same fault.
"""

import math
import sys
from typing import Any, Protocol

import numpy as np

from pytemper.core.arrays import Array, Floats
from pytemper.parallel.world import ON_ALL_RANKS
from pytemper.storage.tree import Tree


class Stateful(Protocol):
    """A part of a run that is checkpointed."""

    def save(self) -> Tree: ...

    def restore(self, tree: Tree) -> None: ...


def invalid(name: str, fault: str) -> ValueError:
    error = ValueError(f"the output is damaged: its stored {name} {fault}")
    setattr(error, ON_ALL_RANKS, True)
    return error


def shaped(tree: Tree, name: str, shape: tuple[int | range, ...]) -> Any:
    """A stored array of this shape, which may not yet have been read. A range allows any in it."""
    if name not in tree:
        raise invalid(name, "is missing")
    found = np.shape(tree[name])
    allowed = [each if isinstance(each, range) else (each,) for each in shape]
    if len(found) != len(shape) or any(n not in a for n, a in zip(found, allowed, strict=True)):
        raise invalid(name, f"has the shape {found}")
    return tree[name]


def array(
    tree: Tree,
    name: str,
    shape: tuple[int | range, ...],
    low: float = -math.inf,
    high: float = math.inf,
) -> Array:
    """A copy of a stored array of this shape, with no NaN and all values from `low` to `high`."""
    values = np.array(shaped(tree, name, shape))
    if values.dtype.kind not in "biuf" or not ((low <= values) & (values <= high)).all():
        raise invalid(name, f"is not all from {low:g} to {high:g}")
    return values


def finite(
    tree: Tree,
    name: str,
    shape: tuple[int | range, ...],
    low: float = -sys.float_info.max,
    high: float = sys.float_info.max,
) -> Floats:
    """Such an array of finite numbers, as C-ordered doubles."""
    return np.asarray(array(tree, name, shape, low, high), float, order="C")


def whole(tree: Tree, name: str, low: int = 0, high: int = 2**60) -> int:
    """A stored integer from `low` to `high`."""
    value = array(tree, name, (), low, high)
    if value.dtype.kind == "f":
        raise invalid(name, "is not a whole number")
    return int(value)


def permutations(tree: Tree, name: str, shape: tuple[int, ...], axis: int | None = -1) -> Array:
    """A stored array that has each of 0, 1, ... once along `axis` or, for None, in all."""
    values = array(tree, name, shape)
    ordered = np.sort(values, axis)
    if (np.moveaxis(ordered, axis or 0, -1) != np.arange(ordered.shape[axis or 0])).any():
        raise invalid(name, "is not a permutation")
    return values
