"""Walkers: the states of a model. They know nothing of temperatures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pytemper.core.arrays import Array
from pytemper.kernels import callbacks, core
from pytemper.parallel.spread import Spread
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree


@dataclass(frozen=True)
class Request:
    """The walkers that a method needs, and what it will do with them."""

    seed: int
    replicas: int
    rungs: int = 1
    paired: bool = False  # replicas 2k and 2k + 1 are always at one temperature
    cluster_moves: bool = False
    searching: bool = False  # they will be kept and merged, and need not sample exactly
    stashing: bool = False  # they will make excursions, and may be put back
    initial_state: Any = None
    population: bool = False  # they are thousands, all at one temperature


class Walkers(core.Walkers):
    """The Python side of walkers. All ranks that hold them make every call together.

    A model's walkers derive from this, and from a compiled subclass of `core.Walkers`.
    """

    spread = Spread(World(), range(1), 1)  # which rank holds which samples

    @property
    def layout(self) -> dict[str, Any]:
        """For reports: the name of the "layout" over the ranks, and the "ranks_used"."""
        return {"layout": "one process", "ranks_used": 1}

    def states(self) -> Array:
        """A copy of this rank's samples' states, as a plain [replica, rung, sample, ...] array."""
        raise ValueError(f"{type(self).__name__} cannot give plain states")

    def set_states(self, states: Array) -> None:
        """Take on such an array. It raises a ValueError if one of its states is not valid."""
        raise ValueError(f"{type(self).__name__} cannot take plain states")

    def reached(self, target: float) -> bool:
        """Whether every sample's best energy is at most `target`."""
        raise NotImplementedError

    def save(self) -> Tree:
        """All that `restore` needs, whatever the ranks; with the "best_energy" of each sample."""
        raise NotImplementedError

    def restore(self, tree: Tree) -> None:
        """Take on saved states, checking them with `core.stored`."""
        raise NotImplementedError


class PythonWalkers(callbacks.PythonWalkers, Walkers):
    """Walkers of one sample that are written in Python. Slots are numbered replica by replica."""

    def on_energies(self) -> Sequence[float]:
        """Each slot's energy."""
        raise NotImplementedError

    def on_swap(self, slot: int) -> None:
        """Swap the states of this slot and the next."""
        raise ValueError(f"{type(self).__name__} cannot swap states between temperatures")

    def on_stash(self) -> None:
        """Remember every state."""
        raise ValueError(f"{type(self).__name__} cannot stash states")

    def on_unstash(self, replica: int) -> None:
        """Put back one replica's states as they were stashed."""
        raise ValueError(f"{type(self).__name__} cannot stash states")
