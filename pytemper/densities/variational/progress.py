"""The part of a run's state that is the same on every rank."""

from dataclasses import dataclass, field
from enum import StrEnum

from pytemper.densities.variational.chain import Kernel
from pytemper.densities.variational.evidence import Evidence
from pytemper.densities.variational.prior import LearnedPrior
from pytemper.densities.variational.records import Record
from pytemper.densities.variational.search.findings import Findings
from pytemper.densities.variational.verdict import Verdict


class Stage(StrEnum):
    """What the next step does."""

    BEGIN = "begin"
    PRIOR = "prior"  # sample a prior that cannot be drawn from
    SEARCH = "search"
    POOL = "pool"  # make the first kernel from all searches
    PLACE = "place"  # start the walkers
    SAMPLE = "sample"
    JUDGED = "judged"  # the round is over, and the run may end here
    TUNE = "tune"


@dataclass
class Round(Record):
    """A stretch of sampling with one kernel. Its lengths are in steps."""

    kernel: Kernel
    walkers: int  # in each chain
    length: int
    burn_in: int = 0
    position: int = 0


@dataclass
class Progress(Record):
    findings: Findings
    stage: str = Stage.BEGIN
    steps: int = 0
    evaluations: int = 0
    prior: LearnedPrior | None = None
    round: Round | None = None
    rounds: int = 0  # completed since walkers were last placed
    verdict: Verdict | None = None  # on the last round that was judged
    measured_from: int = 0  # the step from which, and
    judged_at: int = 0  # that up to which, the verdict's draws were made
    earlier: list[Evidence] = field(default_factory=list)  # of a few rounds before the present
    barriers: list[float] = field(default_factory=list)  # of the same
    must_search: bool = False
