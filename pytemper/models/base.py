"""What a model must give the methods. Its compiled half is `Walkers` in walkers.pxi."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from pytemper.parallel.spread import Spread
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree


@dataclass(frozen=True)
class Scales:
    """A model's natural temperatures, from which methods take their defaults."""

    frozen: float  # next to nothing moves uphill
    glassy: float  # about the lowest that tempering can equilibrate
    reheat: float  # loosens a minimum without forgetting it
    hot: float  # the walker forgets its past in a few sweeps
    energy_spread: float  # the standard deviation of the energy at infinite temperature


@dataclass(frozen=True)
class Request:
    """The walkers that a method needs."""

    seed: int
    chains: int
    rungs: int = 1
    paired: bool = False  # chains 2k and 2k + 1 are always at one temperature
    merging: bool = False
    initial_state: Any = None


class Walkers(Protocol):
    """The states of a model, as Python sees them. Every call is collective."""

    chains: int
    rungs: int
    level: Any  # [chain, rung]
    energy: Any  # [chain, rung, sample]
    best_energy: Any  # [sample], of this rank's samples
    spread: Spread
    observables: tuple[str, ...]  # that the kernel's `observe` adds up
    histogram_bins: int
    layout: dict[str, Any]  # for reports; has "ranks_used"

    def refresh(self) -> None:
        """Bring `energy` and the best state up to date."""

    def quench(self, sweep: int) -> NDArray[np.float64]:
        """The [chain, sample] energies of copies of the coldest rung, taken to T = 0."""

    def reached(self, target: float) -> bool:
        """Whether every sample's best energy is at most `target`."""

    def save(self) -> Tree:
        """All that `restore` needs, whatever the ranks; with "best_energy" of all samples."""

    def restore(self, tree: Tree) -> None: ...


class Merging(Walkers, Protocol):
    """One walker, with numbered shelves for states."""

    def descend(self, sweep: int, wander: int) -> None:
        """Take the walker down to a local minimum, after `wander` sweeps at T = 0."""

    def shelve(self, shelf: int) -> None:
        """Put a copy of the walker on a shelf."""

    def recall(self, shelf: int) -> None:
        """Set the walker to a shelf's state."""

    def merge(self, shelf: int) -> None:
        """Give a shelf's state the parts of the walker that do not raise its energy; recall it."""


class Model(ABC):
    """A frozen dataclass of options, which are the model's part of a job."""

    kind: ClassVar[str]
    samples: int

    @property
    @abstractmethod
    def scales(self) -> Scales: ...

    @property
    @abstractmethod
    def disordered(self) -> bool:
        """Whether overlaps between replicas are of interest."""

    @property
    @abstractmethod
    def suits_cluster_moves(self) -> bool: ...

    @property
    @abstractmethod
    def default_sweeps(self) -> int: ...

    @property
    @abstractmethod
    def measure_every(self) -> int:
        """How many sweeps it takes for one measurement to add little to their cost."""

    @abstractmethod
    def check_state(self, state: Any) -> Any:
        """A user's initial state in its plain form."""

    @abstractmethod
    def useful_ranks(self, request: Request, ranks: int) -> int:
        """How many of `ranks` ranks these walkers can keep busy."""

    @abstractmethod
    def memory(self, request: Request, ranks: int) -> int:
        """About how many bytes these walkers take on the busiest of `ranks` ranks."""

    @abstractmethod
    def walkers(self, request: Request, world: World) -> Walkers: ...
