"""Methods: how temperatures move. A method states what it needs, and never asks a model's type."""

from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pytemper.core.model import Capability, Landscape, Model, Scales
from pytemper.core.move import Move
from pytemper.core.options import Options, Registry
from pytemper.core.run import Run
from pytemper.parallel.world import World

if TYPE_CHECKING:
    from pytemper.core.sampler import Sampler

METHODS: Registry["Method"] = Registry()


@dataclass(frozen=True)
class Plan:
    """A job with every default filled in: with the revision, all that its result depends on."""

    model: Model
    method: Any
    seed: int
    sweeps: int | None  # None where the budget is evaluations or time
    evaluations: int | None
    tune_sweeps: int
    measure_every: int
    chains: int
    trace_points: int
    draw_limit: int
    initial_state: Any
    moves: tuple[Move, ...] = ()  # made in each sweep, after the model's own
    rounds: int = 1  # the most that it may take. Each after the first doubles the budget
    ess: float | None = None  # the effective draws that certify a model that has draws


class Method(Options, ABC):
    """The options of a method. Its `Sampler` is one run of it."""

    searches: ClassVar[bool] = False  # and so claims no equilibrium
    bridges: ClassVar[bool] = True  # neighbouring levels overlap, and give the free energy
    extendable: ClassVar[bool] = True
    takes_ensembles: ClassVar[bool] = True
    most_rounds: ClassVar[int] = 4  # of a run that is given no budget
    chain_per_rank: ClassVar[bool] = False  # by default, where the budget is time

    result_kind: ClassVar[str | None] = None  # if not the model's

    def __init_subclass__(cls) -> None:
        METHODS.enrol(cls)

    @property
    def title(self) -> str:
        """Its name in reports."""
        return self.kind.replace("-", " ")

    @property
    def needs(self) -> Set[Capability]:
        """A model that lacks one of these is refused."""
        return set()

    @property
    def scale_free(self) -> bool:
        """Whether it neither takes nor reports a temperature that means anything to the user."""
        return False

    def result_kind_for(self, model: Model) -> str:
        """Of the `Result` that reads its runs on this model."""
        return self.result_kind or model.result_kind

    def with_defaults(self, model: Model) -> Self:
        """These options, with the defaults that the model's traits decide."""
        return self

    def with_temperatures(self, scales: Scales) -> Self:
        """These options, with any missing temperatures filled in."""
        return self

    def replica_count(self, chains: int | None, lanes: int = 1) -> int:
        """How many copies share a landscape, given the job's `chains` and the model's lanes."""
        return chains or lanes

    def width(self, levels: int) -> int:
        """About how many walkers a sweep moves, if a ladder would have `levels` levels."""
        return 1

    def tune_sweeps(self, sweeps: int) -> int:
        """How many of a run's sweeps to spend on tuning."""
        return 0

    def tuning_within(self, sweeps: int, model: Model) -> int:
        """The same, but at least a fifth if the model's move tunes itself."""
        return max(self.tune_sweeps(sweeps), sweeps // 5 if model.traits.adapts else 0)

    def measure_every(self, model: Model, sweeps: int) -> int:
        """It may depend on `sweeps` only if the run cannot be extended."""
        return 1 if model.samples == 1 and not model.traits.adapts else model.traits.measure_every

    @abstractmethod
    def sampler(self, plan: Plan, landscape: Landscape, world: World) -> "Sampler": ...


class WholeRunMethod(Method):
    """A method that lays out its own chains and rounds. By default it has no sweeps."""

    takes_sweeps: ClassVar[bool] = False  # as a budget, besides evaluations
    default_chains: ClassVar[int | None] = None  # if not the model's

    @abstractmethod
    def run(self, plan: Plan, world: World) -> Run: ...

    def tuning_within(self, sweeps: int, model: Model) -> int:
        return 0

    def sampler(self, plan: Plan, landscape: Landscape, world: World) -> "Sampler":
        raise TypeError(f"{self.kind} has a run of its own, and no sampler")


def check_fit(method: Method, model: Model) -> None:
    """Refuse a method that the model cannot run."""
    if model.samples > 1 and not method.takes_ensembles:
        raise ValueError(f"{method.kind} takes one sample: use parallel tempering for an ensemble")
    for lacking in filter((method.needs - model.capabilities).__contains__, Capability):
        raise ValueError(f"a {model.kind} cannot {lacking.value}, which {method.kind} asks for")
