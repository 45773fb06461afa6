"""The panels of a picture of densities: marginals, pairs, traces and the ladder."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from pytemper.densities.result import DensityResult
from pytemper.reports.base import report_of

MOST_PARAMETERS = 3
TRACE_POINTS = 1000


def panels(runs: dict[str, DensityResult]) -> Iterator[Callable[[Any], None]]:
    """Of one run, its first free parameters in full; of several, each one's first marginal."""
    for label, result in runs.items():
        shown = result._coordinates.free[:MOST_PARAMETERS].tolist()
        if not result.draws.size:
            yield partial(_energy, result=result, title=label)
        elif len(runs) > 1:
            yield partial(_marginal, result=result, index=shown[0], title=label)
        else:
            yield from (partial(_marginal, result=result, index=i) for i in shown)
            yield from (
                partial(_pair, result=result, pair=p) for p in itertools.combinations(shown, 2)
            )
            yield partial(_trace, result=result, index=shown[0])
            yield partial(_energy, result=result, title="The first walker")
            if len(result.acceptance):
                yield partial(_ladder, result=result)


def _label(axes: Any, x: str, y: str, title: str = "") -> None:
    """Names are the user's text, not mathematics."""
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)
    axes.set_title(title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)


def _marginal(axes: Any, result: DensityResult, index: int, title: str = "") -> None:
    values, exact = result.draws[..., index].ravel(), result.built_in if index == 0 else None
    ends = np.quantile(values, [0.0005, 0.9995])
    if exact is not None:
        x = np.linspace(exact.limits[0, 0], exact.limits[1, 0], 4001)
        density = exact.marginal(x)
        seen = x[density > density.max() / 300]
        ends = np.array([min(ends[0], seen[0]), max(ends[1], seen[-1])])
        axes.plot(x, density, c="black", lw=0.8, label="exact")
        axes.legend(frameon=False, fontsize="small")
    heights, edges = np.histogram(values, 200, tuple(ends))
    axes.stairs(heights / (len(values) * np.diff(edges)), edges, fill=True, alpha=0.7)
    axes.set_xlim(edges[0], edges[-1])
    verdict = "" if result.equilibrated or result.is_search else " (not equilibrated)"
    _label(axes, result.names[index], "density", title and title + verdict)


def _pair(axes: Any, result: DensityResult, pair: tuple[int, int]) -> None:
    from matplotlib.colors import PowerNorm

    x, y = (result.draws[..., index].ravel() for index in pair)
    axes.hexbin(x, y, gridsize=70, mincnt=1, cmap="Blues", norm=PowerNorm(0.4, 0), linewidths=0)
    _label(axes, *(result.names[index] for index in pair))


def _trace(axes: Any, result: DensityResult, index: int) -> None:
    picks = np.arange(0, result.draws.shape[1], -(-result.draws.shape[1] // TRACE_POINTS))
    for chain in result.draws[:8]:
        axes.plot(picks, chain[picks, index], ".", ms=2)
    _label(axes, "draw", result.names[index], f"Traces; R-hat up to {result.r_hat.max():.3f}")


def _energy(axes: Any, result: DensityResult, title: str) -> None:
    axes.plot(result.trace["sweep"], result.trace["energy"], lw=0.5)
    axes.set_yscale("symlog", linthresh=100)
    _label(axes, "sweeps", "-log_prob", title)


def _ladder(axes: Any, result: DensityResult) -> None:
    t = result.temperatures
    axes.plot(np.sqrt(t[:-1] * t[1:]), result.acceptance, "o:", ms=3, label="acceptance")
    axes.plot(t, result.flow, "o-", ms=3, label="flow from the cold end")
    axes.plot(t, result.occupancy, "o-", ms=3, label="occupancy")
    axes.set(xscale="log", ylim=(0, 1.02))
    axes.legend(frameon=False, fontsize="small")
    _label(axes, "T", "", f"The ladder of {report_of(result).algorithm}")
