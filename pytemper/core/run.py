"""What the driver advances, checkpoints and stops."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.core.method import Plan


class Run(ABC):
    """A job on the ranks of `world`, which make every call together. Making one is cheap."""

    layout_from = 0  # the sweep from which its layout stays the same

    def __init__(self, plan: "Plan", world: World) -> None:
        self.plan, self.world = plan, world
        self.sweep = 0  # steps so far; results never depend on where the driver stops
        # Whether the job should have stopped by now, so that a long step may be given up.
        self.overdue: Callable[[], bool] = lambda: False

    @abstractmethod
    def useful_ranks(self) -> int:
        """How many ranks it can keep busy. The run that starts is made with only those."""

    @abstractmethod
    def memory(self) -> int:
        """About how many bytes the busiest rank takes."""

    @abstractmethod
    def result_memory(self) -> int:
        """About how many more it takes to hold the other ranks' parts of the result."""

    @abstractmethod
    def start(self, saved: Tree | None) -> None:
        """Begin the run, or take it up from a checkpoint."""

    @abstractmethod
    def advance(self, stop: int) -> bool:
        """Run towards sweep `stop`, and tell whether an event, such as a merge, came first."""

    @abstractmethod
    def save(self) -> Tree:
        """The checkpoint. Apart from what is in pieces, it need be whole on rank 0 only."""

    @property
    @abstractmethod
    def done(self) -> bool:
        """Whether this rank has spent the budget or, in a run of several rounds, the round's."""

    @property
    @abstractmethod
    def at_cap(self) -> bool:
        """Whether no round may follow this one."""

    @abstractmethod
    def next_round(self) -> None:
        """Go on for as long again, tuning afresh from all that has been learned."""

    def tune_again(self) -> None:  # noqa: B027
        """A run that ended uncertified has been given a larger budget."""

    @property
    @abstractmethod
    def layout(self) -> dict[str, Any]:
        """For reports: the name of the "layout" over the ranks, and the "ranks_used"."""

    @property
    @abstractmethod
    def tuning(self) -> bool: ...

    @property
    def end(self) -> int | None:
        """The sweep at which it will be done, if that is known."""
        return None

    @property
    def cost(self) -> int:
        """Changes whenever the work of a sweep does, so that the driver times it afresh."""
        return 1

    def reached(self, target: float) -> bool:
        """Whether a search has found an energy of `target` or less."""
        raise NotImplementedError
