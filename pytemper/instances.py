"""Models read from instance files, which know their file's objective and labels."""

from os import PathLike
from typing import Any

import numpy as np

from pytemper.formats import Quadratic, read_instance
from pytemper.models import Graph, Tour


class GraphFile(Graph):
    """A file's problem as a `Graph`, whose energy falls as the objective improves.

    A binary variable is 1 where its spin is +1. For Max-Cut, the energy is sum w s s.
    """

    source: Quadratic
    _slope: float
    _constant: float

    @classmethod
    def of(cls, source: Quadratic, maximize: bool) -> "GraphFile":
        pairs, linear, constant = source.values, source.linear, source.offset
        if source.binary:  # x = (1 + s) / 2
            constant += pairs.sum() / 4 + linear.sum() / 2
            ends = (np.bincount(end, pairs, len(linear)) for end in (source.i, source.j))
            pairs, linear = pairs / 4, linear / 2 + sum(ends) / 4
        slope = (-1 if maximize or source.maximize else 1) * (2 if source.format == "maxcut" else 1)
        graph = cls(source.i, source.j, -slope * pairs, -slope * linear)
        vars(graph).update(source=source, _slope=slope, _constant=constant)
        return graph

    def _values(self, state: Any) -> Any:
        spins = self.check_state(state)[0]
        return (spins > 0).astype(np.int8) if self.source.binary else spins

    def objective(self, state: Any) -> float:
        """Of a state of spins, in the file's convention and from its own coefficients."""
        source, x = self.source, self._values(state)
        pairs = source.values * (x[source.i] * x[source.j])
        return source.offset + float(pairs.sum() + (source.linear * x).sum())

    def solution(self, state: Any) -> dict[int, int]:
        """Each of the file's labels with its value: 0 or 1 if binary, else -1 or +1."""
        return dict(zip(self.source.labels.tolist(), self._values(state).tolist(), strict=True))

    def energy_at(self, objective: float) -> float:
        """The energy of a state with this objective, as `solve`'s target."""
        return self._slope * (objective - self._constant)


class TourFile(Tour):
    def objective(self, state: Any) -> float:
        return self.length(state)

    def solution(self, state: Any) -> list[int]:
        """The file's labels, in the order of the tour."""
        return self.labels[state].tolist()

    def energy_at(self, objective: float) -> float:
        return objective


def read(
    path: str | PathLike[str], format: str | None = None, maximize: bool = False
) -> GraphFile | TourFile:
    """The model in an instance file. Max-Cut is maximised, and others only if `maximize`."""
    source = read_instance(path, format)
    if isinstance(source, Quadratic):
        return GraphFile.of(source, maximize)
    if maximize:
        raise ValueError("a tour cannot be maximised")
    if source.coordinates is None:
        return TourFile(distances=source.distances, labels=source.labels)
    return TourFile(source.coordinates, metric=source.metric, labels=source.labels)
