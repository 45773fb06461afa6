"""The options of a tour."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from pytemper import checks
from pytemper.kernels import compiled
from pytemper.models.base import Chain, IndependentModel, Request, Space
from pytemper.models.tour.atlas import Atlas, Floats, Ints, stored
from pytemper.models.tour.walkers import TourSpace

# The numbers of coordinates that each metric takes.
METRICS: dict[str, tuple[int, ...]] = {"euclidean": (1, 2, 3)}
METRICS |= dict.fromkeys(("euc_2d", "ceil_2d", "att", "geo", "man_2d", "max_2d"), (2,))
METRICS |= dict.fromkeys(("euc_3d", "man_3d", "max_3d"), (3,))
MOST_TABULATED = 1024  # cities whose geographical distances, which are dear, go in a table


@dataclass(frozen=True, eq=False)
class Tour(IndependentModel):
    """A closed tour of n cities, whose energy is its length and whose state is their order.

    Give (n, dim) `coordinates` and a `metric`, or a symmetric (n, n) matrix of `distances`. The
    metric is "euclidean", or an EDGE_WEIGHT_TYPE of TSPLIB 95 (Reinelt) with its rounding.
    `labels` are the cities' own numbers. A sweep is n proposals of 2-opt and segment moves.
    """

    kind: ClassVar[str] = "tour"
    swap_every: ClassVar[int] = 1
    samples = 1

    coordinates: Any = None
    distances: Any = None
    metric: str = "euclidean"
    labels: Any = None

    def __post_init__(self) -> None:
        if (self.coordinates is None) == (self.distances is None):
            raise ValueError("give either coordinates or distances")
        metric = partial(checks.choice, known=METRICS)
        checks.settle(self, metric=metric, coordinates=self._check_points, distances=_check_matrix)
        if self.distances is not None and self.metric != "euclidean":
            raise ValueError("metric applies only to coordinates")
        labels = np.arange(self.size) if self.labels is None else self.labels
        object.__setattr__(self, "labels", _check_labels(labels, self.size))

    def _check_points(self, name: str, value: Any) -> Floats:
        points, dims = checks.array(name, value), METRICS[self.metric]
        if points.ndim != 2 or not len(points) or points.shape[1] not in dims:
            wanted = f"(cities, {' or '.join(map(str, dims))})"
            raise ValueError(f"{self.metric} {name} must have shape {wanted}, not {points.shape}")
        return points

    @property
    def size(self) -> int:
        """The number of cities."""
        return len(self.distances if self.coordinates is None else self.coordinates)

    def length(self, order: Any) -> float:
        """Of the closed tour through a permutation of 0 to n - 1."""
        orders = self._check_orders("order", order)
        if len(orders) > 1:
            raise ValueError(f"order must be one tour, not {len(orders)}")
        return self.cities.length(stored(orders[0]))

    def check_state(self, state: Any) -> Ints:
        """One order of the cities, or a stack of them that are dealt to the chains."""
        return self._check_orders("initial_state", state)

    def _check_orders(self, name: str, value: Any) -> Ints:
        orders, cities = np.atleast_2d(checks.array(name, value)), np.arange(self.size)
        if orders.shape[1:] != cities.shape or not orders.size or (np.sort(orders) != cities).any():
            raise ValueError(f"{name} must have each of 0 to {self.size - 1} once")
        return orders.astype(np.int32)

    @property
    def _radians(self) -> Floats:
        """From degrees.minutes, with TSPLIB's own pi."""
        degrees = np.trunc(self.coordinates)
        return 3.141592 * (degrees + 5 * (self.coordinates - degrees) / 3) / 180

    @cached_property
    def cities(self) -> Any:
        """The compiled distances."""
        metrics, n = compiled.tour_metrics, self.size
        if self.coordinates is None:
            return compiled.Cities(self.distances, metrics["table"])
        points = np.zeros((n, 3))
        given = self._radians if self.metric == "geo" else self.coordinates
        points[:, : given.shape[1]] = given
        cities = compiled.Cities(points, metrics[self.metric.partition("_")[0]])
        if self.metric != "geo" or n > MOST_TABULATED:
            return cities
        everyone = np.tile(np.arange(n, dtype=np.int32), (n, 1))
        return compiled.Cities(cities.distances(everyone), metrics["table"])

    @cached_property
    def atlas(self) -> Atlas:
        points = self.coordinates
        if self.metric == "geo":
            (cos_lat, cos_lon), (sin_lat, sin_lon) = (f(self._radians.T) for f in (np.cos, np.sin))
            # Rounding hides the last bits, which depend on the processor.
            points = np.column_stack([cos_lat * sin_lon, sin_lat, cos_lat * cos_lon]).round(7)
        return Atlas(self.cities, points, self.distances)

    def __getstate__(self) -> dict[str, Any]:
        """For copies and pickles: the options, without what is compiled."""
        return {name: vars(self)[name] for name in self.__dataclass_fields__ if name in vars(self)}

    @property
    def proposals(self) -> int:
        return self.size

    @property
    def measure_every(self) -> int:
        return 1

    @property
    def typical_levels(self) -> int:
        return 4 + 2 * math.isqrt(self.size)

    @property
    def default_evaluations(self) -> int:
        return self.size * max(min(20_000_000 // self.size, 100_000), 16 * self.typical_levels)

    def useful_ranks(self, request: Request, ranks: int) -> int:
        return 1

    def memory(self, request: Request, ranks: int) -> int:
        return self.size * (24 * request.rungs + 400)

    def space(self, chain: Chain) -> Space:
        return TourSpace(self.atlas, chain)


def _check_matrix(name: str, value: Any) -> Floats:
    matrix = checks.array(name, value)
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    for fault, where in (("symmetric", matrix != matrix.T), ("at least 0", matrix < 0)):
        np.fill_diagonal(where, False)
        if where.any():
            i, j = np.unravel_index(where.argmax(), where.shape)
            found = f"[{i}, {j}] is {float(matrix[i, j])} and [{j}, {i}] is {float(matrix[j, i])}"
            raise ValueError(f"{name} must be {fault}, but {found}")
    return matrix


def _check_labels(value: Any, size: int) -> Any:
    checks.array("labels", value)
    given = np.asarray(value)
    if given.dtype.kind == "f" or given.shape != (size,) or len(np.unique(given)) < size:
        raise ValueError(f"labels must be {size:,} different integers, one for each city")
    labels = given.astype(np.int64)
    labels.flags.writeable = False
    return labels
