"""Models read from instance files, which know their file's objective and labels."""

from os import PathLike
from typing import Any

from pytemper.formats import Quadratic, read_instance
from pytemper.spins.graph_file import GraphFile
from pytemper.tours import Tour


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
