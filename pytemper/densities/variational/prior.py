"""A prior that is known only by its log density. It is sampled first, at no cost in evaluations.

That gives draws from which to anneal, and its integral, which the evidence needs.
"""

from dataclasses import dataclass

from pytemper.densities.variational.flows.reference import Reference
from pytemper.densities.variational.records import Record

MOST_ROUNDS, LONGEST_ROUND = 12, 12  # the latter in steps
LARGEST_ERROR = 3.0  # of the log integral of a prior that counts as proper


@dataclass
class LearnedPrior(Record):
    reference: Reference
    log_integral: float
    error: float
