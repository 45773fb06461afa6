"""Random streams for Python code. Their purposes are listed in cython_kernels/purposes.pxd."""

from typing import Any

import numpy as np

from pytemper.kernels.purposes import Purpose


class Streams:
    """NumPy generators keyed by a seed, a purpose, a walker and a sweep, and never by rank.

    To be quick, one generator is set to each stream in turn: a call ends the use of the last.
    """

    def __init__(self, seed: int) -> None:
        self._rng = np.random.Generator(np.random.Philox(key=seed))
        self._state: Any = self._rng.bit_generator.state

    def __call__(self, purpose: Purpose, walker: int = 0, sweep: int = 0) -> np.random.Generator:
        self._state["state"]["counter"][1:] = purpose, walker, sweep
        self._rng.bit_generator.state = self._state
        return self._rng


def generator(seed: int, purpose: Purpose, walker: int = 0, sweep: int = 0) -> np.random.Generator:
    """One such stream, in a generator of its own."""
    return Streams(seed)(purpose, walker, sweep)
