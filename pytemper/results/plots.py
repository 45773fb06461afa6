"""Pictures of results: one figure, with the panels that suit its runs."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pytemper.analysis import equilibration
from pytemper.analysis.scaling import CROSSING
from pytemper.results import DensityResult, LatticeResult, Result, Study, density_plots, report
from pytemper.results.chains import CostResult
from pytemper.results.tour import TourResult

Runs = dict[str, Result]
Panel = Callable[[Any], None]
LABELS = {
    "energy": "energy per spin",
    "specific_heat": "specific heat",
    "magnetization": r"$\langle|m|\rangle$",
    "xi_over_l": r"$\xi/L$",
    "u4": "$U_4$",
    "q2": r"$\langle q^2\rangle$",
}


def save(found: Result | Study, picture: Path) -> None:
    drawn = figure(found.runs if isinstance(found, Study) else {report.algorithm(found): found})
    if picture.suffix[1:].lower() not in drawn.canvas.get_supported_filetypes():
        raise ValueError(f"cannot draw {picture}: its name must end in .png, .pdf or .svg")
    try:
        drawn.savefig(picture, dpi=110)
    except OSError as error:
        raise ValueError(f"cannot write {picture}: {error.strerror}") from None


def figure(runs: Runs) -> Figure:
    """A Matplotlib figure of results by label."""
    runs = {label: result for label, result in runs.items() if result.sweeps}
    if not runs:
        raise ValueError("there is nothing to draw before the first checkpoint")
    densities = {k: r for k, r in runs.items() if isinstance(r, DensityResult)}
    if densities and len(densities) < len(runs):
        raise ValueError("lattices and densities need separate pictures")
    panels = list(density_plots.panels(densities) if densities else _panels(runs))
    columns = 2 if len(panels) == 4 else min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    drawn = Figure((max(4.6 * columns, 7), 3.5 * rows + 0.6), layout="constrained")
    for index, panel in enumerate(panels, 1):
        panel(drawn.add_subplot(rows, columns, index))
    models = {result.model_name for result in runs.values()}
    drawn.suptitle(models.pop() if len(models) == 1 else "")
    return drawn


def _panels(runs: dict[str, Any]) -> Iterator[Panel]:
    sampled = {k: r for k, r in runs.items() if not r.is_search and not r.tuning}
    paired = {k: r for k, r in sampled.items() if "q2" in r.estimates}
    ladders = {k: r for k, r in sampled.items() if len(r.acceptance)}
    colours = {label: f"C{index}" for index, label in enumerate(runs)}

    def panel(draw: Callable[..., None], chosen: Runs, **options: Any) -> Panel:
        return partial(_draw, draw=partial(draw, **options), runs=chosen, colours=colours)

    for label, result in runs.items():
        if isinstance(result, TourResult) and result.model.coordinates is not None:
            yield panel(_tour, {label: result})
    if not paired or len(sampled) < len(runs):
        yield panel(_trace, runs)
        yield panel(_lowest_so_far, runs)
    if len(sampled) < len(runs):
        return
    for name in CROSSING:
        if not paired or any(name not in result.estimates for result in paired.values()):
            continue
        crossings = [c for c in Study(paired).crossings() if c["observable"] == name]
        yield panel(_observable, paired, name=name, crossings=crossings)
    if paired:
        yield panel(_overlaps, paired)
    if ladders:
        yield panel(_observable, ladders, name="specific_heat" if paired else "energy")
    if ladders and not paired:
        yield panel(_observable, ladders, name="specific_heat")
    yield panel(_approach, sampled)
    if ladders:
        yield panel(_flow, ladders)
    if gaussian := {k: r for k, r in paired.items() if equilibration.has_link_identity(r.model)}:
        yield panel(_identity, gaussian)


def _draw(axes: Any, draw: Callable[..., Any], runs: Runs, colours: dict[str, str]) -> None:
    handles = [draw(axes, label, result, colours[label]) for label, result in runs.items()]
    if len(runs) > 1:
        for text in axes.legend(handles, list(runs), frameon=False, fontsize="small").get_texts():
            text.set_parse_math(False)
    axes.spines[["top", "right"]].set_visible(False)


def _label(result: Result, name: str) -> str:
    return "energy" if name == "energy" and isinstance(result, CostResult) else LABELS[name]


def _tour(axes: Any, label: str, result: TourResult, colour: str) -> Any:
    """In the first two coordinates; on a globe, north is up."""
    points = result.model.coordinates[np.append(result.best_state, 0)]
    x, y = np.column_stack([points, np.zeros(len(points))]).T[:2]
    x, y = (y, x) if result.model.metric == "geo" else (x, y)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_title(f"The best tour: {result.best_energy:.10g}")
    size = min(3, 30 / math.sqrt(len(points)))
    return axes.plot(x, y, c=colour, marker="o", ms=size, mew=0, lw=max(size / 3, 0.2))[0]


def _trace(axes: Any, label: str, result: Result, colour: str) -> Any:
    axes.set(xlabel="sweeps", ylabel=_label(result, "energy"), title="The walker")
    trace = result.trace
    return axes.plot(
        trace["sweep"], trace["energy"] / result.system.sites, c=colour, lw=0.8, alpha=0.8
    )[0]


def _lowest_so_far(axes: Any, label: str, result: Result, colour: str) -> Any:
    """Of the first sample, from the trace and the quenches; the axis shows the last of the fall."""
    minima = np.atleast_2d(result.minima)[0]
    sweeps = np.concatenate([result.trace["sweep"], result.minima_sweeps, [result.sweeps]])
    energies = np.concatenate([result.trace["energy"], minima, np.ravel(result.best_energy)[:1]])
    order = np.argsort(sweeps, kind="stable")
    sweeps, energies = sweeps[order], np.minimum.accumulate(energies[order]) / result.system.sites
    shown = energies <= energies[-1] + 0.02 * abs(energies[-1])
    axes.set(xlabel="sweeps", ylabel=_label(result, "energy"), title="The lowest so far")
    return axes.step(sweeps[shown], energies[shown], where="post", c=colour)[0]


def _observable(
    axes: Any, label: str, result: Result, colour: str, name: str, crossings: Any = ()
) -> Any:
    """Hollow points failed a check of equilibrium; bands are crossings with their errors."""
    t, mean, error = result.temperatures, result.mean(name), result.error(name)
    axes.set(xlabel="$T$", ylabel=_label(result, name))
    for crossing in crossings:
        if crossing["runs"][1] == label and (where := crossing["temperature"]) is not None:
            span = where - crossing["error"], where + crossing["error"]
            axes.axvspan(*span, color=colour, alpha=0.15, lw=0)
    error = np.where(np.isfinite(error), error, np.nan)
    line = axes.errorbar(t, mean, error, c=colour, marker="o", ms=3, lw=1)[0]
    axes.plot(t[~result.trusted], mean[~result.trusted], "o", c=colour, mfc="white", ms=4, zorder=3)
    return line


def _overlaps(axes: Any, label: str, result: LatticeResult, colour: str) -> Any:
    q, density, error = result.overlap_distribution()
    axes.set(
        xticks=[-1, 0, 1], xlabel="$q$", ylabel="$P(q)$", title="Overlaps at the coldest level"
    )
    if result.samples > 1:
        axes.fill_between(q, density[0] - error[0], density[0] + error[0], color=colour, alpha=0.3)
    return axes.plot(q, density[0], c=colour, lw=1)[0]


def _by_logarithmic_bin(
    axes: Any, result: Result, colour: str, estimate: Callable[..., Any]
) -> Any:
    bins = result.measurements.logarithmic_bins()
    measured = result.sweeps - result.job["tune_sweeps"]
    found = [estimate(data) for _, data in bins]
    sweeps = [measured * end / bins[-1][0] for end, _ in bins]
    errors = [e.error[0] if np.isfinite(e.error[0]) else np.nan for e in found]
    whose = ", in the first file" if result.members else ""
    axes.set(xlabel=f"sweeps measured{whose}", xscale="log" if bins else "linear")
    return axes.errorbar(sweeps, [e.mean[0] for e in found], errors, c=colour, marker="o", ms=3)[0]


def _approach(axes: Any, label: str, result: Result, colour: str) -> Any:
    name = "q2" if "q2" in result.estimates else "energy"
    axes.set(ylabel=_label(result, name), title="Equilibration at the coldest level")
    return _by_logarithmic_bin(axes, result, colour, lambda data: data.estimates()[name])


def _identity(axes: Any, label: str, result: LatticeResult, colour: str) -> Any:
    axes.set(ylabel="$e - e(q_l)$", title="The link-overlap identity")
    axes.axhline(0, c="grey", lw=0.5)
    gap = partial(equilibration.link_identity, model=result.model)
    return _by_logarithmic_bin(axes, result, colour, gap)


def _flow(axes: Any, label: str, result: Result, colour: str) -> Any:
    t = result.temperatures
    axes.set(xlabel="$T$", ylim=(0, 1.02), title="Flow from the cold end; acceptance (dotted)")
    axes.plot((t[:-1] + t[1:]) / 2, result.acceptance, ":", c=colour)
    return axes.plot(t, result.flow, c=colour, marker="o", ms=3, lw=1)[0]
