"""Which sites of a lattice are neighbours, with no word of their couplings."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pytemper.core.arrays import Ints
from pytemper.kernels.spins import wave_bits


@dataclass(frozen=True)
class SiteTables:
    """A geometry as plain data, with the sites numbered in the order of a sweep.

    That is one colour after another, so that no update has to wait for the one before.
    """

    order: Ints  # [number]: the site's flat index in a state
    numbers: Ints  # the inverse, in the shape of a state
    neighbours: Ints  # [number, 2 * direction + backward]; at an open end, the site itself
    planes: Ints  # [wave vector, site]: numbers, plane after plane of equal phase
    waves: NDArray[np.int32]  # [wave vector, (cosine, sine), plane]


@dataclass(frozen=True)
class Geometry:
    """A hypercubic lattice. Each site has a forward bond along each axis, but at an open end."""

    shape: tuple[int, ...]
    periodic: tuple[bool, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def sites(self) -> int:
        return math.prod(self.shape)

    @property
    def links(self) -> int:
        """The number of bonds."""
        ends = zip(self.shape, self.periodic, strict=True)
        return sum(self.sites - (0 if wraps else self.sites // side) for side, wraps in ends)

    @property
    def box(self) -> list[range]:
        """All coordinates along each axis."""
        return [range(side) for side in self.shape]

    def transposed(self, axes: list[int]) -> "Geometry":
        return Geometry(tuple(self.shape[a] for a in axes), tuple(self.periodic[a] for a in axes))

    def is_bond(self) -> NDArray[np.bool_]:
        """[*shape, axis]: whether a site has a forward bond along that axis."""
        present = np.ones((*self.shape, self.ndim), bool)
        for axis, wraps in enumerate(self.periodic):
            np.moveaxis(present[..., axis], axis, 0)[-1] = wraps
        return present

    @property
    def wave_axes(self) -> list[int]:
        """The smallest wave vectors, which give the correlation length, lie along these axes."""
        return [axis for axis, side in enumerate(self.shape) if side == max(self.shape)]

    def wave(self, coordinates: Ints) -> NDArray[np.int32]:
        """Such a wave as [(cosine, sine), coordinate] integers, which no processor disagrees on."""
        phase = 2 * np.pi / max(self.shape) * coordinates
        return np.rint(np.array([np.cos(phase), np.sin(phase)]) * 2**wave_bits).astype(np.int32)

    def tables(self) -> SiteTables:
        colours = sum(np.indices(self.shape, sparse=True)) % 2
        order = np.argsort(np.ravel(colours), kind="stable")
        numbers = np.argsort(order).reshape(self.shape)
        neighbours = np.empty((self.sites, 2 * self.ndim), np.int64)
        for axis, side in enumerate(self.shape):
            for backward, step in enumerate((1, -1)):
                ahead = np.arange(side) + step
                ahead = ahead % side if self.periodic[axis] else ahead.clip(0, side - 1)
                neighbours[:, 2 * axis + backward] = numbers.take(ahead, axis).ravel()[order]
        planes = np.array([np.moveaxis(numbers, axis, 0).ravel() for axis in self.wave_axes])
        waves = np.array([self.wave(np.arange(max(self.shape)))] * len(planes))
        return SiteTables(order, numbers, neighbours, planes, waves)
