"""The method that samples a density by default."""

from collections.abc import Set
from dataclasses import dataclass
from typing import ClassVar

from pytemper.core.method import Plan, WholeRunMethod
from pytemper.core.model import Capability
from pytemper.densities.variational.run import VariationalRun
from pytemper.parallel.world import World


@dataclass(frozen=True)
class VariationalTempering(WholeRunMethod):
    """Parallel tempering from a reference that is fitted to the density (Surjanovic et al., 2022).

    It searches for modes, fits a mixture of normalising flows, and samples by jumps from that
    mixture and by local moves. Levels are added only where jumps are too seldom accepted.
    """

    kind: ClassVar[str] = "variational-tempering"
    result_kind: ClassVar[str | None] = kind
    bridges: ClassVar[bool] = False
    takes_ensembles: ClassVar[bool] = False
    most_rounds: ClassVar[int] = 1000  # its cap is in evaluations

    @property
    def needs(self) -> Set[Capability]:
        return {Capability.FIT_REFERENCE}

    def run(self, plan: Plan, world: World) -> VariationalRun:
        return VariationalRun(plan, world)
