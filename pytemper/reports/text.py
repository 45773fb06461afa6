"""Results as text."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from pytemper.analysis.equilibration import Doubt
from pytemper.reports.base import report_of
from pytemper.reports.formatting import aligned, columns_of, with_error
from pytemper.results import Result, Study

MOST_NAMED = 12


def _verdict(result: Result) -> str:
    if not result.started:
        return "searching for modes" if result.scouting else "not started"
    state = "" if result.finished else "unfinished; "
    if result.is_search:
        return f"{state}a search"
    trips = f", {result.round_trips:,} round trips" if len(result.acceptance) else ""
    return state + ("equilibrated" if result.equilibrated else "NOT equilibrated") + trips


def _some(items: Sequence[str]) -> str:
    more = f" and {len(items) - MOST_NAMED} more" if len(items) > MOST_NAMED else ""
    return ", ".join(items[:MOST_NAMED]) + more


def _warning(result: Result, doubt: Doubt) -> str:
    levels = [f"{t:.4g}" for t in result.temperatures[doubt.levels]]
    where = "every T" if doubt.levels.all() and len(levels) > 1 else f"T = {_some(levels)}"
    where = where if levels else "every T"
    named = result.samples > 1 and doubt.samples
    which = f" (samples {_some(list(map(str, doubt.samples)))})" if named else ""
    return f"! At {where}: {doubt.message}{which}."


def _levels(result: Result) -> list[str]:
    columns = {"T": [f"{t:.4f}" if 0.1 <= t < 1e4 else f"{t:.4g}" for t in result.temperatures]}
    for name, heading in report_of(result).headings().items():
        columns[heading] = list(map(with_error, result.mean(name), result.error(name)))
    if len(result.acceptance):
        columns["occupancy"] = [f"{share:.4f}" for share in result.occupancy]
        columns["acceptance"] = [*(f"{share:.3f}" for share in result.acceptance), ""]
    columns[""] = ["" if ok or result.is_search else "!" for ok in result.trusted]
    return columns_of(columns)


def _seeds(result: Result) -> str:
    if not result.members:
        return f"seed {result.seed}"
    if not result.left_out:
        return f"pooled over {len(result.members)} files"
    share = f"{len(result.members) - len(result.left_out)} of {len(result.members)}"
    return f"pooled over {share} files, without {_some(result.left_out)} (too early)"


def _run_lines(result: Result) -> Iterator[str]:
    job = result.job
    yield f"{result.model_name}; {report_of(result).algorithm}, {_seeds(result)}"
    planned = (
        f" of {job['sweeps']:,}"
        if job["sweeps"] and not result.finished and job.get("rounds", 1) == 1
        else ""
    )
    tuning = (
        f" (measured from {result.tuned_at:,})" if result.tuned_at and not result.is_search else ""
    )
    yield f"{result.sweeps:,}{planned} sweeps{tuning}; {_verdict(result)}"
    if result.scouting:
        best = f"best energy {result.best_energy:.12g} at {result.best_state}"
        yield f"{result.evaluations:,} evaluations; {best}"
    if not result.started:
        return
    machine = result.machine
    grid = " x ".join(map(str, machine.get("process_grid", [1])))
    cut = f", cut {grid}" if machine["ranks_used"] > machine.get("teams", math.inf) else ""
    yield (
        f"{machine['seconds']:,.1f} s on {machine['ranks_used']} of {machine['ranks']} ranks "
        f"({machine['layout']}{cut}), {machine['instruction_set']} kernels"
    )
    yield from report_of(result).findings()
    if result.estimates and not result.tuning:
        yield ""
        yield from _levels(result)
        if result.is_search:
            yield "These are averages while cooling, not in equilibrium."
    yield from (_warning(result, doubt) for doubt in result.doubts)
    if result.doubts:
        longer = all(doubt.mendable for doubt in result.doubts)
        remedy = "A larger budget extends the run." if longer else "A longer run will not help."
        if longer and not result._about["extendable"]:
            remedy = "It cannot be extended, but a new, larger run may pass."
        yield f"! Do not trust the marked rows. {remedy}"


def _comparison_row(name: str, result: Result) -> dict[str, str]:
    row = {"run": name, "algorithm": report_of(result).algorithm, "state": _verdict(result)}
    row["sweeps"] = f"{result.sweeps:,}"
    if not result.started:
        return row
    row["best energy"] = f"{np.mean(result.best_energy):.8g}"
    return row | report_of(result).comparison()


def _comparison(study: Study) -> Iterator[str]:
    models = {result.model_name for result in study.runs.values()}
    table = [_comparison_row(name, result) for name, result in study.runs.items()]
    titles = list(dict.fromkeys(title for row in table for title in row))
    rows = [titles, *([row.get(title, "") for title in titles] for row in table)]
    yield from sorted(models) if len(models) == 1 else ()
    yield from aligned(rows, left=3)
    for crossing in study.crossings():
        where = "do not cross on the ladder"
        if crossing["temperature"] is not None:
            where = f"cross at T = {with_error(crossing['temperature'], crossing['error'])}"
        doubt = "" if crossing["equilibrated"] else " ! not equilibrated"
        sizes = " and ".join(map(str, crossing["sizes"]))
        heading = report_of(study[crossing["runs"][0]]).headings()[crossing["observable"]]
        yield f"{heading} of L = {sizes} {where}{doubt}"


def report(found: Result | Study, brief: bool = False) -> str:
    """Progress and results. If `brief`, several runs get only their comparison."""
    if isinstance(found, Result):
        return "\n".join(_run_lines(found))
    runs = () if brief else found.runs.items()
    parts = [itertools.chain([f"== {name} =="], _run_lines(result)) for name, result in runs]
    return "\n\n".join("\n".join(lines) for lines in (*parts, _comparison(found)))
