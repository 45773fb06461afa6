"""The options of a tour."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from pytemper import checks
from pytemper.core.arrays import Floats
from pytemper.core.model import Capability, Chain, Model, Traits
from pytemper.core.walkers import Request
from pytemper.kernels.tour_walkers import Cities, metrics
from pytemper.tours.landscape import TourLandscape
from pytemper.tours.neighbours import MOST_PAIRS, Indices, NeighbourLists, with_places
from pytemper.tours.walkers import check_orders

# The numbers of coordinates that each metric takes.
METRICS: dict[str, tuple[int, ...]] = {"euclidean": (1, 2, 3)}
METRICS |= dict.fromkeys(("euc_2d", "ceil_2d", "att", "geo", "man_2d", "max_2d"), (2,))
METRICS |= dict.fromkeys(("euc_3d", "man_3d", "max_3d"), (3,))
MOST_TABULATED = 1024  # cities whose geographical distances, which are slow, go in a table


@dataclass(frozen=True, eq=False)
class Tour(Model):
    """A closed tour of n cities, whose energy is its length and whose state is their order.

    Give (n, dim) `coordinates` and a `metric`, or a symmetric (n, n) matrix of `distances`. The
    metric is "euclidean", or an EDGE_WEIGHT_TYPE of TSPLIB 95 (Reinelt) with its rounding.
    `labels` are the cities' own numbers. A sweep is n proposals of 2-opt and segment moves.
    """

    kind: ClassVar[str] = "tour"
    result_kind: ClassVar[str] = kind
    capabilities: ClassVar[frozenset[Capability]] = frozenset(
        {Capability.EXCHANGE, Capability.STASH, Capability.QUENCH, Capability.MERGE}
    )

    coordinates: Any = None
    distances: Any = None
    metric: str = "euclidean"
    labels: Any = None

    def __post_init__(self) -> None:
        if (self.coordinates is None) == (self.distances is None):
            raise ValueError("give either coordinates or distances")
        metric = partial(checks.choice, known=METRICS)
        checks.apply(self, metric=metric, coordinates=self._check_points, distances=_check_matrix)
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
        return self.cities.length(with_places(orders[0]))

    def check_state(self, state: Any) -> Indices:
        """One order of the cities, or a stack of them that are dealt to the chains."""
        return self._check_orders("initial_state", state)

    def _check_orders(self, name: str, value: Any) -> Indices:
        orders = np.atleast_2d(check_orders(name, value, self.size))
        if orders.ndim > 2:
            raise ValueError(
                f"{name} must be a tour or a list of tours, not of shape {orders.shape}"
            )
        return orders

    @property
    def _radians(self) -> Floats:
        """From degrees.minutes, with TSPLIB's own pi."""
        degrees = np.trunc(self.coordinates)
        return 3.141592 * (degrees + 5 * (self.coordinates - degrees) / 3) / 180

    @cached_property
    def cities(self) -> Cities:
        """The compiled distances."""
        n = self.size
        if self.coordinates is None:
            return Cities(self.distances, metrics["table"])
        points = np.zeros((n, 3))
        given = self._radians if self.metric == "geo" else self.coordinates
        points[:, : given.shape[1]] = given
        cities = Cities(points, metrics[self.metric.partition("_")[0]])
        if self.metric != "geo" or n > MOST_TABULATED:
            return cities
        everyone = np.tile(np.arange(n, dtype=np.int32), (n, 1))
        return Cities(cities.distances(everyone), metrics["table"])

    @cached_property
    def neighbours(self) -> NeighbourLists:
        points = self.coordinates
        if self.metric == "geo":
            (cos_lat, cos_lon), (sin_lat, sin_lon) = (f(self._radians.T) for f in (np.cos, np.sin))
            # Rounding hides the last bits, which depend on the processor.
            points = np.column_stack([cos_lat * sin_lon, sin_lat, cos_lat * cos_lon]).round(7)
        return NeighbourLists(self.cities, points, self.distances)

    def __getstate__(self) -> dict[str, Any]:
        """For copies and pickles: the options, without what is compiled."""
        return {name: vars(self)[name] for name in self.__dataclass_fields__ if name in vars(self)}

    @property
    def traits(self) -> Traits:
        levels = 4 + 2 * math.isqrt(self.size)
        sweeps = max(min(20_000_000 // self.size, 100_000), 16 * levels)
        return Traits(
            default_evaluations=self.size * sweeps,
            proposals=self.size,
            typical_levels=levels,
            cheap_quenches=True,
        )

    def memory(self, request: Request, ranks: int) -> int:
        """A slot has a tour, its stash and copies for checkpoints; the search has the rest."""
        return self.size * (32 * request.replicas * request.rungs + 128)

    def chain_memory(self, draw_limit: int) -> int:
        return 32 * self.size

    def shared_memory(self) -> int:
        """Of the neighbour lists while they are built, and of any table of distances."""
        pairs, table = self.size**2, 0 if self.distances is None else self.distances.nbytes
        if self.metric == "geo" and self.size <= MOST_TABULATED:
            table = 12 * pairs
        return 800 * self.size + 64 * min(pairs, MOST_PAIRS) + table

    def landscape(self, chain: Chain | None) -> TourLandscape:
        assert chain is not None
        return TourLandscape(self.neighbours, chain)


def _check_matrix(name: str, value: Any) -> Floats:
    """No tour uses the diagonal, so it may be masked."""
    if np.ma.is_masked(value) and value.ndim == 2:
        value = value.copy()
        hidden = np.flatnonzero(value.mask.diagonal())
        value[hidden, hidden] = 0
    return checks.distances(name, value)


def _check_labels(value: Any, size: int) -> Any:
    checks.array("labels", value)
    given = np.asarray(value)
    if given.dtype.kind == "f" or given.shape != (size,) or len(np.unique(given)) < size:
        raise ValueError(f"labels must be {size:,} different integers, one for each city")
    labels = given.astype(np.int64)
    labels.flags.writeable = False
    return labels
