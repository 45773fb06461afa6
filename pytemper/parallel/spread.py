"""Independent samples spread over ranks, which talk only to tune, checkpoint and stop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.parallel.world import World


def portion(total: int, parts: int, part: int) -> range:
    """One of `parts` nearly equal, consecutive shares of range(total)."""
    return range(total * part // parts, total * (part + 1) // parts)


@dataclass(frozen=True)
class Spread:
    """Each rank of `world` has its own consecutive `samples`, out of `total`.

    Where every rank knows every sample, `world` is a single process.
    """

    world: World
    samples: range
    total: int

    def mine(self, whole: Any, axis: int = -1) -> NDArray[Any]:
        """This rank's part of a stored array."""
        index = [slice(None)] * len(whole.shape)
        index[axis] = slice(self.samples.start, self.samples.stop)
        return whole[tuple(index)]

    def gather(self, part: NDArray[Any]) -> NDArray[Any]:
        """The parts joined along their last axis, on every rank."""
        return np.concatenate(self.world.gather(part), -1)

    def collect(self, part: NDArray[Any], axis: int = -1) -> NDArray[Any]:
        """The parts joined along `axis` on rank 0; the other ranks keep their own."""
        if self.world.size == 1:
            return part
        return np.concatenate(list(self.world.funnel([part])) or [part], axis)

    def add(self, counts: NDArray[np.int64]) -> NDArray[np.int64]:
        """Counts summed over all samples."""
        total = counts.copy()
        self.world.add(total)
        return total
