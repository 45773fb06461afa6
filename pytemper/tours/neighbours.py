"""What all chains of a tour share: neighbour lists, a first tour and a scale of length."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.core.arrays import Floats
from pytemper.kernels import tour_search
from pytemper.kernels.tour_walkers import Cities

Indices = NDArray[np.int32]
# For some cities: the distances to up to k nearest others, and which they are.
Nearest = Callable[[Indices, int], tuple[Floats, Indices]]
NEIGHBOURS = 8
GREEDY_NEIGHBOURS = 5
# The most pairs of cities in one wider search for the cities of empty quadrants.
MOST_PAIRS = 2**19
JITTER = 1e-10  # of the map's extent


def with_places(order: Any) -> Indices:
    """Tours as kernels hold them: [..., (the order of the cities, the place of each), city]."""
    order = np.asarray(order, np.int32)
    places = np.empty(order.shape, np.int32)
    np.put_along_axis(places, order, np.arange(order.shape[-1], dtype=np.int32), -1)
    return np.ascontiguousarray(np.stack([order, places], -2))


class NeighbourLists:
    """Of `points` that lie close where cities are close, or else of a `matrix` of distances."""

    def __init__(self, cities: Cities, points: Floats | None, matrix: Floats | None) -> None:
        self.cities, self._matrix = cities, matrix
        self._points: Any = None if points is None else _jittered(points)
        self.size = cities.n
        everyone = np.arange(self.size, dtype=np.int32)
        search = self._search(everyone)
        apart, nearest = search(everyone, NEIGHBOURS + 4)
        self.start = with_places(self._greedy(apart, nearest))
        near = nearest if points is None else self._by_quadrant(search, apart, nearest)
        near = np.ascontiguousarray(near[:, :NEIGHBOURS])
        gaps = cities.distances(near)
        order = gaps.argsort(kind="stable")
        self.near: Indices = np.take_along_axis(near, order, 1)  # [city, neighbour]
        self.gaps: Floats = np.take_along_axis(gaps, order, 1)  # the distances to those, rising
        self.scale = self._scale(np.ascontiguousarray(nearest[:, :5]))

    def _search(self, among: Indices) -> Nearest:
        """A search for the nearest neighbours among these cities."""
        from scipy.spatial import KDTree

        tree: Any = KDTree(self._points[among]) if self._matrix is None else None

        def search(cities: Indices, k: int) -> tuple[Floats, Indices]:
            k = min(k + 1, len(among))
            if self._matrix is None:
                apart, found = tree.query(self._points[cities], range(1, k + 1))
            else:
                apart, found = np.empty((len(cities), k)), np.empty((len(cities), k), np.intp)
                for i, city in enumerate(cities):  # by rows, as the matrix may fill much of memory
                    row = np.where(among == city, -1, self._matrix[city, among])
                    found[i] = row.argsort(kind="stable")[:k]
                    apart[i] = row[found[i]]
            return apart[:, 1:], among[found[:, 1:]]

        return search

    def _greedy(self, apart: Floats, nearest: Indices) -> Indices:
        """Join paths by their shortest edges until one is left."""
        links = np.full((self.size, 2), -1, np.int32)
        ends, parent = np.tile(np.arange(self.size, dtype=np.int32), (2, 1))
        while True:
            apart, nearest = apart[:, :GREEDY_NEIGHBOURS], nearest[:, :GREEDY_NEIGHBOURS]
            edges = np.column_stack([ends.repeat(nearest.shape[1]), nearest.ravel()])
            tour_search.join_paths(edges[apart.ravel().argsort(kind="stable")], links, parent)
            ends = np.flatnonzero(links[:, 1] < 0).astype(np.int32)
            if (links >= 0).sum() == 2 * self.size - 2:
                return tour_search.follow_path(links, ends[0])
            apart, nearest = self._search(ends)(ends, GREEDY_NEIGHBOURS)

    def _by_quadrant(self, search: Nearest, apart: Floats, nearest: Indices) -> Indices:
        """The nearest city in each quadrant, then the nearest others: clusters need both."""
        near = np.zeros_like(nearest[:, :NEIGHBOURS])
        cities, found = np.arange(self.size, dtype=np.int32), nearest
        x, y = self._points[:, 0], self._points[:, min(1, self._points.shape[1] - 1)]
        while found.size:
            quadrant = (x[found] > x[cities, None]) + np.int8(2) * (y[found] > y[cities, None])
            quadrant[apart < 2 * JITTER] = -1  # a coincident city lies in no direction
            later, surrounded = np.ones(found.shape, bool), np.ones(len(cities), bool)
            for inside in (quadrant == q for q in range(4)):
                later[np.arange(len(cities)), inside.argmax(1)] = False
                surrounded &= inside.any(1)
            order = later.argsort(kind="stable")[:, :NEIGHBOURS]
            near[cities] = np.take_along_axis(found, order, 1)
            cities = cities[~surrounded]
            wider = min(4 * found.shape[1], MOST_PAIRS // max(len(cities), 1), self.size - 1)
            if wider <= found.shape[1]:
                break
            apart, found = search(cities, wider)
        return near

    def _scale(self, nearest: Indices) -> float:
        """What a local change costs. Adding a constant to all distances leaves it the same."""
        spreads = np.ptp(self.cities.distances(nearest), axis=1) if nearest.size else np.zeros(1)
        sizes = spreads if spreads.any() else self.gaps
        return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0


def _jittered(points: Floats) -> Floats:
    """Scaled to the unit box and jittered, since a k-d tree cannot split equal points."""
    points = points - points.min(0)
    return points / (points.max() or 1) + JITTER * np.random.default_rng(0).random(points.shape)
