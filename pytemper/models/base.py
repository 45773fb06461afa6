"""What a model must give the methods. Its compiled half is `Walkers` in walkers.pxi."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pytemper.models.journal import Journal
from pytemper.parallel.spread import Spread
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree


@dataclass(frozen=True)
class Scales:
    """A model's natural temperatures, from which methods take their defaults."""

    frozen: float  # next to nothing moves uphill
    cold: float  # the lowest that is worth sampling
    plain: float  # for sampling at one temperature
    reheat: float  # loosens a minimum without forgetting it
    hot: float  # the walker forgets its past in a few sweeps
    reheats: tuple[float, ...] = (1.0, 0.8, 1.2)  # shares of `reheat` to take in turn
    # Parallel tempering may stretch its steps this much, and may have this many levels.
    stretch: float = 1.0
    most_rungs: int = 2**16
    pinned: float | None = None  # a tuned ladder that spans it has a level there


@dataclass(frozen=True)
class Request:
    """The walkers that a method needs."""

    seed: int
    chains: int
    rungs: int = 1
    paired: bool = False  # chains 2k and 2k + 1 are always at one temperature
    merging: bool = False  # they will be shelved and merged
    stashing: bool = False  # they will make excursions
    initial_state: Any = None


class Walkers:
    """The states of a model, as Python sees them. Every call is collective.

    A model's walkers derive from this and from the compiled `Walkers`.
    """

    chains: int
    rungs: int
    level: Any  # [chain, rung]
    energy: Any  # [chain, rung, sample]
    refresh: Any
    spread: Spread
    observables: tuple[str, ...]  # that the kernel's `observe` adds up
    histogram_bins: int
    layout: dict[str, Any]  # for reports; has "ranks_used"

    def use_ladder(self, temperatures: NDArray[np.float64]) -> None:
        """Be told the temperatures that the coming sweeps will be at, or near."""

    def adapt(self, sweep: int, last: bool) -> None:
        """Tune the model's own moves. Called only if the model `adapts`, and only while tuning."""

    def quench(self, sweep: int) -> NDArray[np.float64]:
        """The [chain, sample] energies of copies of the coldest rung, taken to T = 0."""
        raise NotImplementedError

    def reached(self, target: float) -> bool:
        """Whether every sample's best energy is at most `target`."""
        raise NotImplementedError

    def save(self) -> Tree:
        """All that `restore` needs, whatever the ranks; with "best_energy" of all samples."""
        raise NotImplementedError

    def restore(self, tree: Tree) -> None:
        raise NotImplementedError

    # Merging walkers have numbered shelves for states.

    def settle(self, sweep: int) -> None:
        """Take the walker down to a local minimum."""
        raise NotImplementedError

    def shelve(self, shelf: int) -> None:
        """Put a copy of the walker on a shelf."""
        raise NotImplementedError

    def merge(self, shelf: int) -> None:
        """Give a shelf's state the parts of the walker that lower its energy; then be it."""
        raise NotImplementedError


class Space(ABC):
    """What a method walks in: a model, or one chain's knowledge of it."""

    # The evaluations of a cost function so far, and the most that one `settle` or `quench` makes.
    spent: int = 0
    reserve: int = 0

    @property
    @abstractmethod
    def scales(self) -> Scales: ...

    @abstractmethod
    def ladder_length(self, t_min: float, t_max: float) -> float:
        """Before any sweep, a generous guess at the thermodynamic length of a range."""

    @abstractmethod
    def walkers(self, request: Request, world: World) -> Walkers: ...

    def guess_log_z(self, temperatures: NDArray[np.float64], draws: int) -> NDArray[np.float64]:
        """A crude estimate at each temperature, from this many independent draws."""
        raise NotImplementedError

    def save(self) -> Tree:
        return {}


@dataclass(frozen=True)
class Chain:
    """What a model whose chains are independent needs to begin one."""

    seed: int
    tuning: int  # about how many proposals the method makes while it tunes
    scale_free: bool  # no temperature has a meaning, so the energy may be rescaled
    draw_limit: int
    initial_state: Any
    world: World  # the ranks that share its evaluations
    saved: Tree | None
    journal: Journal


class Model(ABC):
    """A frozen dataclass of options, which are the model's part of a job.

    It is either a `Space` too, whose walkers spread over the ranks, or an `IndependentModel`.
    """

    kind: ClassVar[str]
    lanes: ClassVar[int] = 1  # walkers that cost no more to sweep than one
    has_cluster_moves: ClassVar[bool] = False
    quenches: ClassVar[bool] = True  # cheaply enough to do so often
    # The sweeps from one swap to the next, for it to add little to their cost.
    swap_every: ClassVar[int] = 10
    samples: int

    @property
    def disordered(self) -> bool:
        """Whether overlaps between replicas are of interest."""
        return False

    @property
    def suits_cluster_moves(self) -> bool:
        return False

    @property
    def adapts(self) -> bool:
        """Whether its own moves need tuning."""
        return False

    @property
    @abstractmethod
    def measure_every(self) -> int:
        """The sweeps from one measurement to the next, for it to add little to their cost."""

    @property
    def default_sweeps(self) -> int:
        return 10_000

    @abstractmethod
    def check_state(self, state: Any) -> Any:
        """A user's initial state in its plain form."""

    @abstractmethod
    def useful_ranks(self, request: Request, ranks: int) -> int:
        """How many of `ranks` ranks these walkers can keep busy."""

    @abstractmethod
    def memory(self, request: Request, ranks: int) -> int:
        """About how many bytes these walkers take on the busiest of `ranks` ranks."""


class IndependentModel(Model):
    """Each chain has a space of its own, and tunes itself."""

    # Whether it evaluates at length, through its `Journal`, to begin, adapt, settle and quench.
    scouts: ClassVar[bool] = False

    @property
    @abstractmethod
    def typical_levels(self) -> int:
        """Of a ladder, before anything has been evaluated."""

    @property
    @abstractmethod
    def default_evaluations(self) -> int:
        """For each chain."""

    @property
    def proposals(self) -> int:
        """How many a sweep makes for each walker."""
        return 1

    def population(self, walkers: int) -> int:
        """How many copies of a method's `walkers` walkers it runs side by side."""
        return 1

    @abstractmethod
    def space(self, chain: Chain) -> Space: ...
