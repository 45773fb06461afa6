"""Populations: many walkers at one temperature, which can be copied over one another."""

from abc import ABC, abstractmethod
from typing import ClassVar

from pytemper.core.arrays import Floats, Ints
from pytemper.storage.tree import Tree


class Population(ABC):
    """What a model gives for `Capability.POPULATE`: rows of walkers. Making one is cheap.

    The first `pilots` rows are all that a move may learn from. Given those, the other rows are
    independent of one another, and every sweep keeps their distribution exactly.
    """

    # Whether walkers are drawn from something simpler than the distribution at beta = 0. Until
    # `end_lead_in`, their energies are those that turn the one into the other at a beta of 1.
    has_lead_in = False
    names: tuple[str, ...] = ()  # of what `measure` gives
    histogram_bins = 0
    probe_sweeps = 0  # `probe` costs as much as so many sweeps
    shares_evaluations = False  # among the ranks of its world, which all hold every walker
    sweep_range: ClassVar[tuple[int, int]]  # the fewest and the most to make at one temperature

    @abstractmethod
    def arrange(self, seed: int, rows: int, size: int, pilots: int, lead_in: bool) -> None:
        """Make room for new walkers. `draw` or `restore` follows."""

    @abstractmethod
    def draw(self, most_evaluations: float) -> Floats:
        """Draw every walker exactly. For each row, the log of an unbiased estimate of Z there."""

    def end_lead_in(self) -> None:  # noqa: B027
        """Take on the model's own energies."""

    @abstractmethod
    def energies(self) -> Floats:
        """[row, walker]; infinite where a state has no weight. It keeps the best state."""

    def positions(self) -> Floats | None:
        """[pilot walker, number]: what else must forget its past before the next step."""
        return None

    @abstractmethod
    def copy(self, targets: Ints, sources: Ints) -> None:
        """Overwrite some walkers with others, which are not overwritten. Both are flat indices."""

    @abstractmethod
    def sweep(self, beta: float, start: int, stop: int) -> None:
        """Make sweeps number `start` to `stop` - 1."""

    @abstractmethod
    def measure(self) -> tuple[Floats, Ints]:
        """The [row, name] means and the [row, bin] histogram of any observables."""

    def probe(self, beta: float, most_evaluations: float) -> None:  # noqa: B027
        """At the last level, look for weight that the walkers have missed. None of them moves."""

    @abstractmethod
    def length(self, beta: float, end: float) -> float:
        """A guess at the thermodynamic length from a positive `beta` to `end`."""

    @abstractmethod
    def cold(self) -> float:
        """The lowest temperature that is worth sampling."""

    @abstractmethod
    def memory(self, walkers: int) -> int:
        """About how many bytes so many walkers take, with the copies that saving makes."""

    @property
    @abstractmethod
    def most_work(self) -> float:
        """The cap, in sweeps of single walkers, on one round of a run that has no budget."""

    @property
    def evaluations(self) -> int:
        """Of the energy so far, if the model counts them."""
        return 0

    def cost(self, walkers: int) -> int:
        """The most evaluations that a sweep of so many walkers makes."""
        return walkers

    @abstractmethod
    def save_walkers(self) -> Tree:
        """A copy of the states, as whole arrays."""

    @abstractmethod
    def save(self) -> Tree:
        """All else that `restore` needs, the best state included."""

    @abstractmethod
    def restore(self, tree: Tree, walkers: Tree) -> None:
        """Take on what was saved, checking it with `core.stored`."""
