"""What reports and pictures say of population annealing, whatever the model."""

from collections.abc import Iterator
from typing import Any

from pytemper.reports import panels
from pytemper.reports.panels import Overlay, Panel, Runs
from pytemper.results.population import PopulationResult


def findings(result: PopulationResult) -> Iterator[str]:
    line = f"{result.job['chains']} runs of {result.population:,} walkers"
    if len(result.temperatures):
        line += f"; {len(result.temperatures):,} levels; rho_t = {result.family_size[0]:.1f}"
    yield line


def measured(runs: Runs) -> Runs:
    return {label: run for label, run in runs.items() if run.estimates}


def curves(runs: Runs, axes: list[dict[str, str]]) -> Iterator[Panel]:
    """A panel for each of these observables, and one for the families."""
    overlay = Overlay(runs)
    yield from (overlay(_curve, measured(runs), **axis) for axis in axes)
    yield overlay(_families, runs)


def _curve(axes: Any, label: str, result: PopulationResult, colour: str, **axis: Any) -> Any:
    axes.set_xscale("log")
    return panels.observable(axes, label, result, colour, **axis)


def _families(axes: Any, label: str, result: PopulationResult, colour: str) -> Any:
    axes.set(xlabel=r"$1 / T$", ylabel=r"population / $\rho_t$", title="Surviving families")
    families = result.population / result.family_size
    return axes.semilogy(1 / result.temperatures, families, c=colour, marker="o", ms=3, lw=1)[0]
