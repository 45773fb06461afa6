"""When a run that was given no budget goes on, and when one that is extended tunes again."""

from pytemper.core.method import Plan
from pytemper.results import Result, result_of
from pytemper.storage.tree import Tree


def goes_on(result: Result) -> bool:
    """At the end of a round: whether it is uncertified, and a longer run could mend that."""
    return bool(result.doubts) and all(doubt.mendable for doubt in result.doubts)


def tunes_again(finished: Tree, plan: Plan) -> bool:
    """Whether a finished run is uncertified, and the plan gives it another budget."""
    stored = result_of(finished)
    changed = any(getattr(plan, unit) != stored.job[unit] for unit in ("sweeps", "evaluations"))
    return changed and bool(stored.doubts)
