"""Panels that suit any model. Each function draws one run, and returns its line for the legend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytemper.results import Result

Runs = dict[str, Any]  # results by label
Panel = Callable[[Any], None]  # draws on Matplotlib axes


@dataclass(frozen=True)
class Overlay:
    """Makes panels that overlay some of `runs`, each run always in its own colour."""

    runs: Runs

    def __call__(self, draw: Callable[..., Any], chosen: Runs, **options: Any) -> Panel:
        colours = {label: f"C{index}" for index, label in enumerate(self.runs)}

        def panel(axes: Any) -> None:
            lines = [draw(axes, key, run, colours[key], **options) for key, run in chosen.items()]
            if len(chosen) > 1:
                legend = axes.legend(lines, list(chosen), frameon=False, fontsize="small")
                for text in legend.get_texts():
                    text.set_parse_math(False)
            axes.spines[["top", "right"]].set_visible(False)

        return panel


def sampled(runs: Runs) -> Runs:
    """Those that have measured in equilibrium."""
    return {label: run for label, run in runs.items() if not run.is_search and not run.tuning}


def on_ladders(runs: Runs) -> Runs:
    return {label: run for label, run in runs.items() if len(run.acceptance)}


def trace(axes: Any, label: str, result: Result, colour: str, quantity: str) -> Any:
    axes.set(xlabel="sweeps", ylabel=quantity, title="The walker")
    points = result.trace
    return axes.plot(
        points["sweep"], points["energy"] / result.system.sites, c=colour, lw=0.8, alpha=0.8
    )[0]


def lowest_so_far(axes: Any, label: str, result: Result, colour: str, quantity: str) -> Any:
    """Of the first sample, from the trace and the quenches; only within 2% of the lowest."""
    minima = np.atleast_2d(result.minima)[0]
    sweeps = np.concatenate([result.trace["sweep"], result.minima_sweeps, [result.sweeps]])
    energies = np.concatenate([result.trace["energy"], minima, np.ravel(result.best_energy)[:1]])
    order = np.argsort(sweeps, kind="stable")
    sweeps, energies = sweeps[order], np.minimum.accumulate(energies[order]) / result.system.sites
    shown = energies <= energies[-1] + 0.02 * abs(energies[-1])
    axes.set(xlabel="sweeps", ylabel=quantity, title="The lowest so far")
    return axes.step(sweeps[shown], energies[shown], where="post", c=colour)[0]


def observable(
    axes: Any,
    label: str,
    result: Result,
    colour: str,
    name: str,
    quantity: str,
    crossings: Any = (),
) -> Any:
    """Hollow points failed a check of equilibrium; bands are crossings with their errors."""
    t, mean, error = result.temperatures, result.mean(name), result.error(name)
    axes.set(xlabel="$T$", ylabel=quantity)
    for crossing in crossings:
        if crossing["runs"][1] == label and (where := crossing["temperature"]) is not None:
            span = where - crossing["error"], where + crossing["error"]
            axes.axvspan(*span, color=colour, alpha=0.15, lw=0)
    error = np.where(np.isfinite(error), error, np.nan)
    line = axes.errorbar(t, mean, error, c=colour, marker="o", ms=3, lw=1)[0]
    axes.plot(t[~result.trusted], mean[~result.trusted], "o", c=colour, mfc="white", ms=4, zorder=3)
    return line


def by_logarithmic_bin(axes: Any, result: Result, colour: str, estimate: Callable[..., Any]) -> Any:
    bins = result.measurements.logarithmic_bins()
    measured = result.sweeps - result.tuned_at
    found = [estimate(data) for _, data in bins]
    sweeps = [measured * end / bins[-1][0] for end, _ in bins]
    errors = [e.error[0] if np.isfinite(e.error[0]) else np.nan for e in found]
    whose = ", in the first file" if result.members else ""
    axes.set(xlabel=f"sweeps measured{whose}", xscale="log" if bins else "linear")
    return axes.errorbar(sweeps, [e.mean[0] for e in found], errors, c=colour, marker="o", ms=3)[0]


def approach(axes: Any, label: str, result: Result, colour: str, name: str, quantity: str) -> Any:
    axes.set(ylabel=quantity, title="Equilibration at the coldest level")
    return by_logarithmic_bin(axes, result, colour, lambda data: data.estimates()[name])


def flow(axes: Any, label: str, result: Result, colour: str) -> Any:
    t = result.temperatures
    axes.set(xlabel="$T$", ylim=(0, 1.02), title="Flow from the cold end; acceptance (dotted)")
    axes.plot((t[:-1] + t[1:]) / 2, result.acceptance, ":", c=colour)
    return axes.plot(t, result.flow, c=colour, marker="o", ms=3, lw=1)[0]
