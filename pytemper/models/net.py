"""A graph as the kernels take it: rows of neighbours, in sweep order, with integer weights."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.kernels import compiled
from pytemper.models.fixed_point import FEWEST_UNITS, SITE_UNITS

GROUP: int = compiled.group_size
# From this mean degree on, updating cached local fields after a flip beats summing them.
CACHED_DEGREE = 32
# Under this many nodes, ordering them costs more than it saves.
FEWEST_ORDERED = 64


class Net:
    """Node k here is node `order[k]` of the graph."""

    def __init__(self, i: Any, j: Any, couplings: Any, field: Any) -> None:
        nodes = len(field)
        self.starts, self.near, self.couplings = compiled.adjacency(nodes, i, j, couplings)
        self.dense = len(self.near) >= min(CACHED_DEGREE, 8 + nodes / 8) * nodes
        self.order = np.arange(nodes)
        if nodes >= FEWEST_ORDERED and not self.dense:
            # No update then waits for the one before, and loops over rows end predictably.
            keys = compiled.colours(self.starts, self.near) << 32 | np.diff(self.starts)
            self.order = np.argsort(keys, kind="stable")
            place = np.argsort(self.order).astype(np.int32)
            rows = compiled.adjacency(nodes, place[i], place[j], couplings)
            self.starts, self.near, self.couplings = rows
        self.field = field[self.order]
        self.degrees = self.starts[1:] - self.starts[:-1]
        self.rows = np.repeat(np.arange(nodes, dtype=np.int32), self.degrees)
        self.sizes = np.abs(self.couplings)

    def by_node(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(self.rows, values, len(self.field))

    @cached_property
    def local(self) -> float:
        """The typical local field of a random state. A stronger field only pins its spin."""
        squares = self.by_node(self.couplings * self.couplings)
        coupled = squares > 0
        if not coupled.any():
            return float(np.abs(self.field).max()) or 1.0
        local = np.sqrt(squares + np.minimum(self.field * self.field, squares))[coupled]
        return float(local.mean())

    @cached_property
    def ordering(self) -> float:
        """Above the temperature at which a ferromagnetic bias would order."""
        return 0.9 * float(self.couplings.sum()) / (int(np.count_nonzero(self.degrees)) or 1)

    @cached_property
    def small(self) -> float:
        """The first percentile of the couplings' sizes."""
        sizes = (
            self.sizes[:: len(self.sizes) // 4096 + 1]
            if len(self.sizes)
            else np.array([self.local])
        )
        return float(np.partition(sizes, len(sizes) // 100)[len(sizes) // 100])

    def fixed_point(self, wide: bool) -> tuple[float, float, NDArray[np.int32], NDArray[np.int32]]:
        """The unit, a low limb's share of it, and the weights and bases of graphs.pxi.

        There is a second limb if one would round, and `wide` or small couplings call for it.
        """
        largest = (self.by_node(self.sizes) + np.abs(self.field)).max()
        unit = math.ldexp(1 / SITE_UNITS, math.frexp(max(largest, 1e-100))[1])
        scaled = np.concatenate([self.couplings, self.field]) / unit
        limbs = [np.rint(scaled)]
        fine = math.ldexp(1, int(self.degrees.max() + 1).bit_length() - 29)
        if (wide or self.small < FEWEST_UNITS * unit) and (limbs[0] != scaled).any():
            limbs.append(np.rint((scaled - limbs[0]) / fine))
        edges = len(self.near)
        weights = np.empty((edges, len(limbs)), np.int32)
        bases = np.empty((len(self.field), 2, len(limbs)), np.int32)
        for k, limb in enumerate(limbs):
            weights[:, k] = -2 * limb[:edges]
            bases[:, 0, k], bases[:, 1, k] = self.by_node(limb[:edges]) + limb[edges:], limb[edges:]
        return unit, fine, weights, bases
