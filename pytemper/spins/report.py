"""How lattices and graphs are reported and drawn."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np

from pytemper.reports import panels
from pytemper.reports.base import REPORTS, Columns, Report
from pytemper.reports.panels import Overlay, Panel, Runs
from pytemper.results import Study
from pytemper.spins import diagnostics
from pytemper.spins.result import SpinResult

HEADINGS = {"energy": "energy", "specific_heat": "specific heat", "magnetization": "|m|"}
HEADINGS |= {"free_energy": "beta F", "q2": "q2", "u4": "U4", "xi_over_l": "xi/L"}
HEADINGS |= {"link_overlap": "link overlap"}


class SpinReport(Report):
    kind: ClassVar[str] = "lattice"
    quantities: ClassVar[dict[str, str]] = Report.quantities | {
        "energy": "energy per spin",
        "xi_over_l": r"$\xi/L$",
        "u4": "$U_4$",
        "q2": r"$\langle q^2\rangle$",
    }
    result: SpinResult

    def headings(self) -> dict[str, str]:
        return {name: words for name, words in HEADINGS.items() if name in self.result.estimates}

    def users_names(self) -> list[str]:
        return []

    @property
    def _per_spin(self) -> float:
        return float(np.mean(self.result.best_energy)) / self.result.system.sites

    def findings(self) -> Iterator[str]:
        result = self.result
        best = f"{result.best_energy:.12g}, " if result.samples == 1 else "on average "
        quenches = len(result.minima_sweeps)
        yield f"Best energy {best}{self._per_spin:.6f} per spin; {quenches} quenches"
        if result.objective is not None:
            yield f"Objective {result.objective:.15g}; `report --csv solution` lists its variables"

    def comparison(self) -> dict[str, str]:
        if self.result.objective is not None:
            return {"objective": f"{self.result.objective:.15g}"}
        return {"per spin": f"{self._per_spin:.5f}"}

    def table(self, name: str) -> Columns:
        result, levels = self.result, self.result.temperatures
        if name == "overlaps" and "q2" in result.estimates:
            q, density, error = result.overlap_distribution()
            columns: Columns = {"temperature": levels.repeat(len(q)), "q": np.tile(q, len(levels))}
            return columns | {"density": density.ravel(), "density_error": error.ravel()}
        if name == "solution" and result.objective is not None:
            solution = result.model.solution(result.best_state)
            return {"label": list(solution), "value": list(solution.values())}
        return super().table(name)

    @classmethod
    def panels(cls, runs: Runs) -> Iterator[Panel]:
        """With overlaps, their curves take the place of the energy's."""
        paired = {label: run for label, run in runs.items() if "q2" in run.estimates}
        if not paired or len(panels.sampled(runs)) < len(runs):
            yield from super().panels(runs)
            return
        overlay, ladders, crossings = (
            Overlay(runs),
            panels.on_ladders(runs),
            Study(paired).crossings(),
        )
        for name in ("xi_over_l", "u4"):
            if all(name in run.estimates for run in paired.values()):
                own = [crossing for crossing in crossings if crossing["observable"] == name]
                yield overlay(panels.observable, paired, crossings=own, **cls.axis(name))
        yield overlay(_overlaps, paired)
        if ladders:
            yield overlay(panels.observable, ladders, **cls.axis("specific_heat"))
        yield overlay(panels.approach, runs, **cls.axis("q2" if paired == runs else "energy"))
        if ladders:
            yield overlay(panels.flow, ladders)
        if gaussian := {k: r for k, r in paired.items() if diagnostics.has_link_identity(r.model)}:
            yield overlay(_identity, gaussian)


REPORTS["graph"] = SpinReport


def _overlaps(axes: Any, label: str, result: SpinResult, colour: str) -> Any:
    q, density, error = result.overlap_distribution()
    axes.set(
        xticks=[-1, 0, 1], xlabel="$q$", ylabel="$P(q)$", title="Overlaps at the coldest level"
    )
    if result.samples > 1:
        axes.fill_between(q, density[0] - error[0], density[0] + error[0], color=colour, alpha=0.3)
    return axes.plot(q, density[0], c=colour, lw=1)[0]


def _identity(axes: Any, label: str, result: SpinResult, colour: str) -> Any:
    axes.set(ylabel="$e - e(q_l)$", title="The link-overlap identity")
    axes.axhline(0, c="grey", lw=0.5)
    gap = partial(diagnostics.link_identity, model=result.model)
    return panels.by_logarithmic_bin(axes, result, colour, gap)
