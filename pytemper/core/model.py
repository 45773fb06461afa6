"""Models: options and an energy. They know nothing of ranks, files or methods."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, ClassVar, Self

from pytemper.core.arrays import Floats
from pytemper.core.journal import Journal
from pytemper.core.move import BoundMove
from pytemper.core.options import Options, Registry
from pytemper.core.population import Population
from pytemper.core.search import Search
from pytemper.core.walkers import Request, Walkers
from pytemper.kernels.core import Observable
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

MODELS: Registry["Model"] = Registry()


class Capability(Enum):
    """What a method may need of a model. Each value completes "a model cannot ..."."""

    EXCHANGE = "swap states between temperatures"
    STASH = "put back its states after a rejected jump"
    QUENCH = "be quenched"
    MERGE = "be searched with one walker"
    EVOLVE = "be searched with a population"
    CLUSTER_MOVES = "make cluster_moves"
    POPULATE = "draw a population at infinite temperature"
    GUESS_LOG_Z = "estimate weights from quick_draws"
    FIT_REFERENCE = "have a reference density fitted to it"


@dataclass(frozen=True)
class Traits:
    """What a model's work costs and what suits it. Jobs and methods take defaults from these."""

    default_sweeps: int = 10_000
    search_sweeps: int | None = None  # the default for a search, if that needs fewer
    default_evaluations: int | None = None  # for each chain; only if the model counts them
    default_ess: float | None = None  # only if the model has draws
    # Sweeps between measurements, and between swaps, for these to add little to their cost.
    measure_every: int = 1
    swap_every: int = 1
    proposals: int = 1  # that a sweep makes for each walker
    padding: float = 0.0  # the most evaluations that filling up batches adds, for each proposal
    lanes: int = 1  # walkers that cost no more to sweep than one
    batch: int = 1  # a chain runs replicas of its method side by side, up to this many walkers
    typical_levels: int = 8  # of a ladder, before anything has been measured
    disordered: bool = False  # overlaps between replicas are of interest
    cluster_moves_pay: bool = False
    cheap_quenches: bool = False
    adapts: bool = False  # its move tunes itself
    scouts: bool = False  # its set-up, tuning and descents evaluate at length, through a `Journal`

    def replicas_in_batch(self, walkers: int) -> int:
        """How many replicas of a method with this many walkers a chain runs side by side."""
        return max(1, self.batch // walkers)


@dataclass(frozen=True)
class Scales:
    """A landscape's natural temperatures, from which methods take their defaults."""

    frozen: float  # next to nothing moves uphill
    cold: float  # the lowest that is worth sampling
    plain: float  # for sampling at one temperature
    reheat: float  # loosens a minimum without forgetting it
    hot: float  # the walker forgets its past in a few sweeps
    reheats: tuple[float, ...] = (1.0, 0.8, 1.2)  # multiples of `reheat` for successive cycles
    stretch: float = 1.0  # parallel tempering may space its levels this much wider than usual
    most_rungs: int = 2**16
    pinned: float | None = None  # a tuned ladder that spans this temperature has a level there


@dataclass(frozen=True)
class Parts:
    """Walkers, and all that is bound to them."""

    walkers: Walkers
    move: BoundMove
    observables: Sequence[Observable] = ()
    search: Search = field(default_factory=Search)
    cluster_move: BoundMove | None = None  # if it was requested


class Landscape(ABC):
    """A model made ready to run: what one chain knows of its energy, and a maker of walkers."""

    @property
    @abstractmethod
    def scales(self) -> Scales: ...

    @abstractmethod
    def ladder_length(self, t_min: float, t_max: float) -> float:
        """Before any sweep, a generous guess at the thermodynamic length of a range."""

    @abstractmethod
    def parts(self, request: Request, world: World) -> Parts:
        """New walkers on the ranks of `world`."""

    @property
    def evaluations(self) -> int:
        """Of the energy so far, if the model counts them."""
        return 0

    @property
    def descent_cost(self) -> int:
        """The most evaluations that one descent or quench makes."""
        return 0

    def sweeping(self) -> AbstractContextManager[None]:
        """A context around each long run of sweeps, for what costs too much to set up for each."""
        return nullcontext()

    def guess_log_z(self, temperatures: Floats, draws: int) -> Floats:
        """A crude estimate at each temperature, from this many independent draws."""
        raise ValueError(f"{type(self).__name__} cannot {Capability.GUESS_LOG_Z.value}")

    def save(self) -> Tree:
        return {}


@dataclass(frozen=True)
class Chain:
    """What a model needs to begin one of its independent chains, or to take it up again."""

    seed: int
    tuning: int  # about how many proposals the method makes while it tunes
    scale_free: bool  # no temperature has a meaning, so the energy may be rescaled
    draw_limit: int
    initial_state: Any
    world: World  # the ranks that share its evaluations
    saved: Tree | None  # by its `Landscape`
    journal: Journal
    # The first chain of a model that calls the user's code stores a "probe": that code's values at
    # states that no seed affects. They tell apart the outputs of different functions.
    first: bool = False


class Model(Options, ABC):
    """The options of a model, which are its part of a job.

    If it has `independent_chains`, each chain has a landscape of its own and tunes itself.
    Otherwise there is one landscape, whose walkers spread over the ranks.
    """

    result_kind: ClassVar[str]  # of the `Result` that reads its runs
    capabilities: ClassVar[frozenset[Capability]]
    independent_chains: ClassVar[bool] = True
    samples: int = 1

    def __init_subclass__(cls) -> None:
        MODELS.enrol(cls)

    def with_defaults(self) -> Self:
        """These options, with any that were left to None filled in."""
        return self

    def default_method(self) -> Any:
        """A sampling method of its own, which takes the place of parallel tempering."""
        return None

    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    @abstractmethod
    def check_state(self, state: Any) -> Any:
        """A user's initial state or states, as a stack."""

    @abstractmethod
    def landscape(self, chain: Chain | None) -> Landscape:
        """Of one independent chain or, given None, of the whole run."""

    def population(self, world: World) -> Population:
        """For a method that copies walkers over one another, on the ranks of `world`."""
        raise ValueError(f"a {self.kind} cannot {Capability.POPULATE.value}")

    def useful_ranks(self, request: Request, ranks: int) -> int:
        """How many of `ranks` ranks these walkers can keep busy."""
        return 1

    @abstractmethod
    def memory(self, request: Request, ranks: int) -> int:
        """About how many bytes these walkers and their parts take on the busiest of `ranks`."""

    def shared_memory(self) -> int:
        """About how many bytes a rank takes once, for all of its independent chains."""
        return 0

    def chain_memory(self, draw_limit: int) -> int:
        """About how many bytes an independent chain's landscape takes, its draws included."""
        return 0
