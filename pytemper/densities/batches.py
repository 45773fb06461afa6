"""Batches of few distinct sizes, since a function compiled by JAX is traced again for each."""

from collections.abc import Callable

import numpy as np

from pytemper.core.arrays import Floats

MOST_PADDING = 0.25  # as a share of the points


class Batches:
    """Deals points to batches of five `sizes`, or of twice the second largest.

    The largest holds `usual` points, and 256.
    """

    def __init__(self, usual: int) -> None:
        top = (max(usual, 256) - 1).bit_length()
        self.sizes = [2 ** (top * quarter // 4) for quarter in (4, 3, 2, 1, 0)]
        self._splits: dict[int, tuple[int, ...]] = {}

    def split(self, count: int) -> tuple[int, ...]:
        """The sizes of the batches that hold `count` points. Only the last is padded."""
        if count not in self._splits:
            left, sizes = count, list[int]()
            for size in self.sizes:
                padded = 0 < -left % size <= MOST_PADDING * count
                sizes += [size] * (left // size + padded)
                left = 0 if padded else left % size
            if sizes.count(second := self.sizes[1]) >= 2:  # A ladder's sweep is then one call.
                first = sizes.index(second)
                sizes[first : first + 2] = [2 * second]
            self._splits[count] = tuple(sizes)
        return self._splits[count]

    def rows(self, count: int) -> int:
        """Points and padding. It never falls as `count` rises."""
        return sum(self.split(count))

    def apply(self, function: Callable[[Floats], Floats], points: Floats) -> Floats:
        """The function's row for each point. Each batch is a copy, padded with its last point."""
        found, done = [], 0
        for size in self.split(len(points)):
            found.append(function(points.take(np.arange(done, done + size), 0, mode="clip")))
            done += size
        return (found[0] if len(found) == 1 else np.concatenate(found))[: len(points)]
