"""The walkers of one chain of a tour."""

import numpy as np

from pytemper import checks
from pytemper.core import stored
from pytemper.core.arrays import Array, Floats
from pytemper.core.walkers import Request, Walkers
from pytemper.kernels.tour_walkers import Cities, Tours
from pytemper.storage.tree import Tree
from pytemper.tours.neighbours import Indices, with_places


def check_orders(name: str, value: object, size: int) -> Indices:
    """An array whose last axis runs through permutations of `size` cities."""
    orders, cities = np.atleast_1d(checks.array(name, value)), np.arange(size)
    if orders.shape[-1] != size or not orders.size or (np.sort(orders) != cities).any():
        raise ValueError(f"{name} must have each of 0 to {size - 1} once")
    return orders.astype(np.int32)


class TourWalkers(Walkers, Tours):
    """All begin as `start`. They keep the chain's `best` tour, and its length `shortest`."""

    def __init__(
        self, request: Request, cities: Cities, start: Indices, best: Indices, shortest: Floats
    ) -> None:
        Tours.__init__(
            self, request.seed, request.replicas, request.rungs, cities, start, best, shortest
        )
        self._shortest = shortest
        self._tours = np.asarray(self.tours).reshape(self.replicas, self.rungs, 1, 2, cities.n)

    def states(self) -> Indices:
        return self._tours[..., 0, :].copy()

    def set_states(self, states: Array) -> None:
        orders, shape = check_orders("states", states, self.cities.n), self._tours[..., 0, :].shape
        if orders.shape != shape:
            raise ValueError(f"states must have shape {shape}, not {orders.shape}")
        self._tours[:] = with_places(orders)

    def reached(self, target: float) -> bool:
        return bool(self._shortest[0] <= target)

    def save(self) -> Tree:
        return {"states": self.states()[:, :, 0], "best_energy": self._shortest.copy()}

    def restore(self, tree: Tree) -> None:
        orders = stored.permutations(tree, "states", (self.replicas, self.rungs, self.cities.n))
        self._tours[:, :, 0] = with_places(orders)
