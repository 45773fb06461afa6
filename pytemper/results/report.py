"""Results as text and as CSV."""

import csv
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

import numpy as np

from pytemper.analysis.equilibration import Doubt
from pytemper.results import DensityResult, LatticeResult, Result, Study, TourResult
from pytemper.results.chains import CostResult

TABLES = ("observables", "samples", "overlaps", "crossings", "draws", "solution")
HEADINGS = {
    "energy": "energy",
    "specific_heat": "specific heat",
    "magnetization": "|m|",
    "free_energy": "beta F",
    "q2": "q2",
    "u4": "U4",
    "xi_over_l": "xi/L",
    "link_overlap": "link overlap",
}
ALGORITHMS = {
    "metropolis": "Metropolis",
    "annealing": "simulated annealing",
    "simulated-tempering": "simulated tempering",
    "accelerated-tempering": "accelerated simulated tempering",
    "cool-walking": "cool walking",
    "parallel-tempering": "parallel tempering",
    "evolution": "evolution with merges",
    "reheating": "reheating with merges",
}
MOST_NAMED = 12


def runs_of(found: Result | Study) -> dict[str, Result]:
    return found.runs if isinstance(found, Study) else {"run": found}


def algorithm(result: Result) -> str:
    return ALGORITHMS[result.job["method"]["kind"]]


def with_error(mean: float, error: float) -> str:
    """Such as -1.2345(67)."""
    if not math.isfinite(mean):
        return "-"
    if not 1e-12 < error < 10:
        return f"{mean + 0:.6g}" + ("" if error < 10 else f"({error:.0f})".replace("inf", "?"))
    digits = 1 - math.floor(math.log10(error))
    return f"{mean:.{digits}f}({error * 10**digits:.0f})"


def _aligned(rows: Sequence[Sequence[str]], left: int = 0) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides: list[Any] = [str.ljust if i < left else str.rjust for i in range(len(widths))]
    return [
        "  ".join(side(*cell) for side, *cell in zip(sides, row, widths, strict=True)).rstrip()
        for row in rows
    ]


def _per_spin(result: Result) -> float:
    return float(np.mean(result.best_energy)) / result.system.sites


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
    named = result.samples > 1 and doubt.samples
    which = f" (samples {_some(list(map(str, doubt.samples)))})" if named else ""
    return f"! At {where}: {doubt.message}{which}."


def _levels(result: Result) -> list[str]:
    columns = {"T": [f"{t:.4f}" if 0.1 <= t < 1e4 else f"{t:.4g}" for t in result.temperatures]}
    for name in filter(result.estimates.__contains__, HEADINGS):
        columns[HEADINGS[name]] = list(map(with_error, result.mean(name), result.error(name)))
    if len(result.acceptance):
        columns["occupancy"] = [f"{share:.4f}" for share in result.occupancy]
        columns["acceptance"] = [*(f"{share:.3f}" for share in result.acceptance), ""]
    columns[""] = ["" if ok or result.is_search else "!" for ok in result.trusted]
    return _aligned([list(columns), *zip(*columns.values(), strict=True)])


def _best_lines(result: Result) -> Iterator[str]:
    if isinstance(result, CostResult):
        yield f"{result.evaluations:,} proposals; best energy {result.best_energy:.12g}"
        return
    best = f"{result.best_energy:.12g}, " if result.samples == 1 else "on average "
    quenches = len(result.minima_sweeps)
    yield f"Best energy {best}{_per_spin(result):.6f} per spin; {quenches} quenches"
    if result.objective is not None:
        yield f"Objective {result.objective:.15g}; `report --csv solution` lists its variables"


def _density_lines(result: DensityResult) -> Iterator[str]:
    yield f"{result.evaluations:,} evaluations; best energy {result.best_energy:.12g}"
    columns = {"parameter": result.names, "best": [f"{x:.8g}" for x in result.best_state]}
    if not result.is_search:
        if result.log_z is None or result.log_z_error is None:
            yield f"No log Z: {result.why_no_log_z}"
        else:
            modes = max(map(len, result.modes))
            log_z = with_error(result.log_z, result.log_z_error)
            yield f"log Z = {log_z}, of the modes found ({modes})"
    if result.draws.size and not result.is_search:
        draws = result.draws.reshape(-1, len(result.names))
        statistics = [draws.mean(0), draws.std(0), *np.quantile(draws, [0.05, 0.5, 0.95], 0)]
        for title, values in zip(("mean", "sd", "5%", "50%", "95%"), statistics, strict=True):
            columns[title] = [f"{x:.5g}" for x in values]
        columns["R-hat"] = [f"{x:.3f}" for x in result.r_hat]
        columns["ESS"] = [f"{x:,.0f}" for x in result.ess]
    yield ""
    yield from _aligned([list(columns), *zip(*columns.values(), strict=True)], left=1)


def _seeds(result: Result) -> str:
    if not result.members:
        return f"seed {result.seed}"
    if not result.left_out:
        return f"pooled over {len(result.members)} files"
    share = f"{len(result.members) - len(result.left_out)} of {len(result.members)}"
    return f"pooled over {share} files, without {_some(result.left_out)} (too early)"


def _run_lines(result: Result) -> Iterator[str]:
    job = result.job
    yield f"{result.model_name}; {algorithm(result)}, {_seeds(result)}"
    planned = f" of {job['sweeps']:,}" if job["sweeps"] and not result.finished else ""
    tuning = f" ({job['tune_sweeps']:,} to tune)" if job["tune_sweeps"] else ""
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
    yield from _density_lines(result) if isinstance(result, DensityResult) else _best_lines(result)
    if result.estimates and not result.tuning:
        yield ""
        yield from _levels(result)
        if result.is_search:
            yield "These are averages while cooling, not in equilibrium."
    yield from (_warning(result, doubt) for doubt in result.doubts)
    if result.doubts:
        yield "! Do not trust the marked rows. A larger budget extends the run."


def _comparison_row(name: str, result: Result) -> dict[str, str]:
    row = {"run": name, "algorithm": algorithm(result), "state": _verdict(result)}
    row["sweeps"] = f"{result.sweeps:,}"
    if not result.started:
        return row
    row["best energy"] = f"{np.mean(result.best_energy):.8g}"
    if isinstance(result, CostResult):
        return row
    if result.objective is not None:
        return row | {"objective": f"{result.objective:.15g}"}
    if not isinstance(result, DensityResult):
        return row | {"per spin": f"{_per_spin(result):.5f}"}
    row["seconds"] = f"{result.machine['seconds']:.1f}"
    return (
        row if result.weight_error is None else row | {"weight error": f"{result.weight_error:.3f}"}
    )


def _comparison(study: Study) -> Iterator[str]:
    models = {result.model_name for result in study.runs.values()}
    table = [_comparison_row(name, result) for name, result in study.runs.items()]
    titles = list(dict.fromkeys(title for row in table for title in row))
    rows = [titles, *([row.get(title, "") for title in titles] for row in table)]
    yield from sorted(models) if len(models) == 1 else ()
    yield from _aligned(rows, left=3)
    for crossing in study.crossings():
        where = "do not cross on the ladder"
        if crossing["temperature"] is not None:
            where = f"cross at T = {with_error(crossing['temperature'], crossing['error'])}"
        doubt = "" if crossing["equilibrated"] else " ! not equilibrated"
        sizes = " and ".join(map(str, crossing["sizes"]))
        yield f"{HEADINGS[crossing['observable']]} of L = {sizes} {where}{doubt}"


def text(found: Result | Study, brief: bool = False) -> str:
    """Progress and results. If `brief`, several runs get only their comparison."""
    if isinstance(found, Result):
        return "\n".join(_run_lines(found))
    runs = () if brief else found.runs.items()
    parts = [itertools.chain([f"== {name} =="], _run_lines(result)) for name, result in runs]
    return "\n\n".join("\n".join(lines) for lines in (*parts, _comparison(found)))


def _rows(result: Result, table: str) -> Iterable[dict[str, Any]]:
    temperatures = result.temperatures
    if table == "observables":
        columns = {"temperature": temperatures, "trusted": result.trusted}
        for name, estimate in result.estimates.items():
            columns |= {name: estimate.mean, f"{name}_error": estimate.error}
        columns |= {"occupancy": result.occupancy, "acceptance": result.acceptance}
    elif table == "samples" and result.started:
        values = result.by_sample() if result.estimates else {}
        levels = len(temperatures) or 1
        columns = {"sample": np.arange(result.samples).repeat(levels)}
        columns["best_energy"] = np.repeat(result.best_energy, levels)
        columns["round_trips"] = result.sample_round_trips.repeat(levels)
        columns["temperature"] = np.tile(temperatures, result.samples)
        columns |= {name: value.T.ravel() for name, value in values.items()}
    elif table == "draws" and isinstance(result, DensityResult):
        chain, draw = np.indices(result.log_probs.shape).reshape(2, -1)
        columns = {"chain": chain, "draw": draw}
        columns |= dict(
            zip(result.names, result.draws.reshape(-1, len(result.names)).T, strict=True)
        )
    elif table == "overlaps" and isinstance(result, LatticeResult) and "q2" in result.estimates:
        q, density, error = result.overlap_distribution()
        columns = {"temperature": temperatures.repeat(len(q)), "q": np.tile(q, len(temperatures))}
        columns |= {"density": density.ravel(), "density_error": error.ravel()}
    elif table == "solution" and isinstance(result, TourResult) and result.started:
        columns = {"label": result.best_labels}
    elif table == "solution" and isinstance(result, LatticeResult) and result.objective is not None:
        solution = result.model.solution(result.best_state)
        return ({"label": label, "value": value} for label, value in solution.items())
    else:
        return []
    lists = [column.tolist() for column in columns.values()]
    return (dict(zip(columns, row, strict=True)) for row in itertools.zip_longest(*lists))


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that looks like a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def write_csv(found: Result | Study, table: str, stream: TextIO) -> None:
    runs = runs_of(found)
    rows = [
        {"run": _as_text(name), "size": result.system.side, **row}
        for name, result in runs.items()
        for row in _rows(result, table)
    ]
    for crossing in Study(runs).crossings() if table == "crossings" else ():
        del crossing["runs"]
        rows.append(dict(zip(("small", "large"), crossing.pop("sizes"), strict=True)) | crossing)
    if not rows:
        raise ValueError(
            f"these runs have no table of {table}{'' if found.finished else ' so far'}"
        )
    names = dict.fromkeys(name for row in rows for name in row)
    writer = csv.DictWriter(stream, names, lineterminator="\n")
    writer.writerow({name: _as_text(name) for name in names})
    writer.writerows(rows)
