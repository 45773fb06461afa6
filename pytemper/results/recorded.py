"""The numbers that a file reported when it was written.

A run of an earlier revision keeps them, whatever today's analysis would make of its records.
"""

import json
from dataclasses import replace

import numpy as np

from pytemper.analysis.equilibration import Doubt
from pytemper.analysis.measurements import Estimate
from pytemper.storage.tree import Tree


def estimates_in(observables: Tree, today: dict[str, Estimate]) -> dict[str, Estimate]:
    """The stored means and errors. Today's analysis gives their jackknife values, and new names."""
    found = dict(today)
    for name, stored in observables.items():
        mean, error = np.asarray(stored["mean"]), np.asarray(stored["error"])
        bare = Estimate(mean, error, mean[None], np.ones(len(mean)))
        found[name] = replace(today.get(name, bare), mean=mean, error=error)
    return found


def text_of(doubts: list[Doubt]) -> str:
    return json.dumps([vars(doubt) | {"levels": doubt.levels.tolist()} for doubt in doubts])


def doubts_in(table: Tree, today: list[Doubt]) -> list[Doubt]:
    """Format 1 has only the verdict at each level. Today's checks explain it as far as they can."""
    if "doubts" in table:
        stored = json.loads(table["doubts"])
        return [Doubt(**each | {"levels": np.array(each["levels"], bool)}) for each in stored]
    doubted = ~np.asarray(table["trusted"])
    found = [replace(doubt, levels=doubt.levels & doubted) for doubt in today]
    unexplained = doubted & ~np.any([np.zeros_like(doubted), *(d.levels for d in found)], 0)
    found.append(Doubt("recorded", "the release that made this run doubted it", unexplained))
    return [doubt for doubt in found if doubt.levels.any()]
