"""The graph in an instance file, which knows the file's objective and labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.formats import Quadratic
from pytemper.spins.graph import Graph


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphFile(Graph):
    """A file's problem as a `Graph`, whose energy falls as the objective improves.

    A binary variable is 1 where its spin is +1. For Max-Cut, the energy is sum w s s. The other
    fields are those of `Quadratic`; being part of the job, they are stored with its result.
    """

    slope: int  # of the energy against the objective
    linear: NDArray[np.float64]
    offset: float
    binary: bool
    labels: NDArray[np.int64]

    @classmethod
    def of(cls, source: Quadratic, maximize: bool) -> "GraphFile":
        pairs, linear = source.values, source.linear
        if source.binary:  # x = (1 + s) / 2
            ends = (np.bincount(end, pairs, len(linear)) for end in (source.i, source.j))
            pairs, linear = pairs / 4, linear / 2 + sum(ends) / 4
        slope = (-1 if maximize or source.maximize else 1) * (2 if source.format == "maxcut" else 1)
        kept = {name: getattr(source, name) for name in ("linear", "offset", "binary", "labels")}
        return cls(source.i, source.j, -slope * pairs, -slope * linear, slope=slope, **kept)

    @property
    def _pairs(self) -> NDArray[np.float64]:
        """The file's own coefficients, exactly: the factor is a power of two."""
        return self.couplings * ((4 if self.binary else 1) / -self.slope)

    def _values(self, state: Any) -> Any:
        spins = self.check_state(state)[0]
        return (spins > 0).astype(np.int8) if self.binary else spins

    def objective(self, state: Any) -> float:
        """Of a state of spins, in the file's convention and from its own coefficients."""
        x = self._values(state)
        pairs = self._pairs * (x[self.i] * x[self.j])
        return self.offset + float(pairs.sum() + (self.linear * x).sum())

    def solution(self, state: Any) -> dict[int, int]:
        """Each of the file's labels with its value: 0 or 1 if binary, else -1 or +1."""
        return dict(zip(self.labels.tolist(), self._values(state).tolist(), strict=True))

    def energy_at(self, objective: float) -> float:
        """The energy of a state with this objective, as `solve`'s target."""
        mean = self._pairs.sum() / 4 + self.linear.sum() / 2 if self.binary else 0
        return self.slope * (objective - (self.offset + mean))
