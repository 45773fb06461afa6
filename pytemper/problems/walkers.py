"""Walkers whose states are Python objects."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Array
from pytemper.core.walkers import PythonWalkers, Request
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.problems.landscape import PythonLandscape

State = Any  # an array, or a dict of arrays


class Point(NamedTuple):
    """A state and its energy. The state is read-only, so points may be shared."""

    energy: float
    state: State


def pack(states: list[State]) -> Array:
    """States as one array, which has a field for each key if they are dicts."""
    if not isinstance(states[0], dict):
        return np.array(states)
    fields = [(key, part.dtype, part.shape) for key, part in states[0].items()]
    return np.array([tuple(state.values()) for state in states], fields)


def unpack(row: Any) -> State:
    """A copy of one packed state."""
    names = row.dtype.names
    return {key: np.array(row[key]) for key in names} if names else np.array(row)


class ListWalkers(PythonWalkers):
    """A point for each slot, replica after replica."""

    def __init__(self, landscape: "PythonLandscape", request: Request) -> None:
        super().__init__(request.seed, request.replicas, request.rungs)
        self.landscape = landscape
        self.points = [landscape.start] * (self.replicas * self.rungs)

    def on_energies(self) -> list[float]:
        return [point.energy for point in self.points]

    def on_swap(self, slot: int) -> None:
        self.points[slot : slot + 2] = self.points[slot + 1], self.points[slot]

    def on_stash(self) -> None:
        self._stashed = self.points.copy()

    def on_unstash(self, replica: int) -> None:
        slots = slice(replica * self.rungs, (replica + 1) * self.rungs)
        self.points[slots] = self._stashed[slots]

    def states(self) -> Array:
        packed = pack([point.state for point in self.points])
        return packed.reshape(self.replicas, self.rungs, 1, *packed.shape[1:])

    def set_states(self, states: Array) -> None:
        if states.shape[:3] != (self.replicas, self.rungs, 1):
            raise ValueError(f"the states have the wrong shape, {states.shape}")
        rows = states.reshape(-1, *states.shape[3:])
        self.points = [self.landscape.allowed_point(unpack(row), "a move") for row in rows]

    def reached(self, target: float) -> bool:
        return self.landscape.best.energy <= target

    def save(self) -> Tree:
        return {
            "states": self.states()[:, :, 0],
            "costs": np.array(self.on_energies()),
            "best_energy": np.array([self.landscape.best.energy]),
        }

    def restore(self, tree: Tree) -> None:
        if (states := np.asarray(tree["states"])).shape[:2] != (self.replicas, self.rungs):
            raise stored.invalid("states", f"has the shape {states.shape}")
        costs = stored.array(tree, "costs", (len(self.points),))
        self.points = self.landscape.recognised(np.concatenate(list(states)), costs)
