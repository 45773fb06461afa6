"""What a search for low energies needs of a model, beyond sweeps. None of it samples."""

from pytemper.core.arrays import Floats
from pytemper.storage.tree import Tree

BEST, CHILD = 0, 1  # the places where a search keeps states
KEPT_STATES = 2


class Search:
    """Descents and merges, bound to a model's walkers. A model refuses those that it lacks."""

    def _lacks(self, what: str) -> ValueError:
        return ValueError(f"{type(self).__name__} cannot {what}")

    # For Capability.QUENCH

    def quench(self, sweep: int) -> Floats:
        """The [replica, sample] energies of copies of the coldest walkers, taken to T = 0."""
        raise self._lacks("quench")

    # For Capability.MERGE, on one walker

    def descend(self, sweep: int) -> None:
        """Take the walker down to a local minimum, and bring its `energy` up to date."""
        raise self._lacks("descend")

    def keep(self, place: int) -> None:
        """Keep a copy of the walker, as BEST or CHILD."""
        raise self._lacks("keep states")

    def merge(self, place: int) -> None:
        """Improve a kept state with parts of the walker, and set the walker to the result."""
        raise self._lacks("merge states")

    # For Capability.EVOLVE, on a population with an elite state for each walker

    def select(self, cycle: int, sweeps: int, replace: bool) -> None:
        """After a cooling of `sweeps`: descend, and merge into the elite or `replace` it."""
        raise self._lacks("evolve a population")

    def cross(self, cycle: int, sweeps: int, t_min: float) -> None:
        """Improve the elite states with one another's parts, and set the walkers to them."""
        raise self._lacks("evolve a population")

    def elite_energies(self) -> Floats:
        """Of all ranks' elite states."""
        raise self._lacks("evolve a population")

    def save(self) -> Tree:
        """The states that it keeps."""
        return {}

    def restore(self, tree: Tree) -> None:
        pass
