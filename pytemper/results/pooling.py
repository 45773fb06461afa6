"""Runs that differ only in their seeds, as one result."""

import json

from pytemper.core.description import BUDGET, completed
from pytemper.results.base import Result


def _same_but_for_seeds(first: Result, second: Result) -> bool:
    """Either may have been extended."""

    def unseeded(result: Result) -> str:
        free = ("seed", *BUDGET) if result._about["extendable"] else ("seed",)
        job = {key: value for key, value in completed(result.job).items() if key not in free}
        return json.dumps(job | {"model": job["model"] | {"seed": None}}, sort_keys=True)

    return unseeded(first) == unseeded(second) and first._same_function(second)


def families(runs: dict[str, Result]) -> list[dict[str, Result]]:
    """Runs by file, sorted into those that can be pooled."""
    found: list[dict[str, Result]] = []
    for file, run in runs.items():
        fitting = (each for each in found if _same_but_for_seeds(_longest(each), run))
        if (family := next(fitting, None)) is None:
            found.append(family := {})
        family[file] = run
    return found


def _longest(family: dict[str, Result]) -> Result:
    return max(family.values(), key=lambda run: run.sweeps)


def pool(runs: dict[str, Result]) -> Result:
    """One result for one of the `families`."""
    first, *others = runs.values()
    if not others:
        return first
    seen: dict[tuple[int, int], str] = {}
    for file, run in runs.items():
        if (twin := seen.setdefault((run.seed, run._model_seed), file)) != file:
            raise ValueError(f"{twin} and {file} have the same seeds, and so hold the same run")
    ready = _ready(list(runs.values()))
    pooled = first._pooled(ready) if len(ready) > 1 else type(first)((ready or [first])[0]._tree)
    pooled.finished, pooled.members = all(run.finished for run in runs.values()), runs
    pooled.left_out = [file for file, run in runs.items() if run not in ready]
    return pooled


def _ready(runs: list[Result]) -> list[Result]:
    """Runs weigh the same, so one that has measured under half as long as the rest adds noise."""
    if runs[0].is_search:
        return [run for run in runs if run.sweeps]
    lengths = [run.sweeps - run.tuned_at for run in runs]
    finished = [length for length, run in zip(lengths, runs, strict=True) if run.finished]
    least = max(min(finished, default=max(lengths)) / 2, 1)
    return [run for run, length in zip(runs, lengths, strict=True) if length >= least]
