"""What reports and pictures say of a run. A family of models may add to it, in a subclass."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pytemper.core.options import Registry
from pytemper.reports import panels
from pytemper.reports.panels import Overlay, Panel, Runs
from pytemper.results import Result

REPORTS: Registry["Report"] = Registry()  # by the kind of result
HEADINGS = {"energy": "energy", "specific_heat": "specific heat", "free_energy": "beta F"}


@dataclass(frozen=True)
class Named:
    """The heading of a column about a parameter or observable, whose name may be the user's."""

    name: str
    suffix: str = ""


Columns = dict[str | Named, Any]


def report_of(result: Result) -> "Report":
    return REPORTS.get(result._about["result"], Report)(result)


class Report:
    kind: ClassVar[str]
    quantities: ClassVar[dict[str, str]] = {"specific_heat": "specific heat"}  # labels of axes

    def __init_subclass__(cls) -> None:
        REPORTS.enrol(cls)

    def __init__(self, result: Any) -> None:
        self.result: Result = result
        self.algorithm: str = result._about["method"]

    def headings(self) -> dict[str, str]:
        """The observables that the table of levels shows, with their headings."""
        return {name: HEADINGS.get(name, f"<{name}>") for name in self.result.estimates}

    def users_names(self) -> list[str]:
        """The observables that the user has named."""
        return [name for name in self.result.estimates if name not in HEADINGS]

    def findings(self) -> Iterator[str]:
        """The lines above the table of levels."""
        yield f"{self.result.evaluations:,} proposals; best energy {self.result.best_energy:.12g}"

    def comparison(self) -> dict[str, str]:
        """Its own cells in the table that compares runs."""
        return {}

    def table(self, name: str) -> Columns:
        """One of the tables that are given as CSV; empty if the run has none of that name."""
        result, temperatures = self.result, self.result.temperatures
        if name == "observables":
            columns: Columns = {"temperature": temperatures, "trusted": result.trusted}
            for key, estimate in result.estimates.items():
                columns |= {Named(key): estimate.mean, Named(key, "_error"): estimate.error}
            return columns | {"occupancy": result.occupancy, "acceptance": result.acceptance}
        if name != "samples" or not result.started:
            return {}
        values, levels = result.by_sample() if result.estimates else {}, len(temperatures) or 1
        columns = {"sample": np.arange(result.samples).repeat(levels)}
        columns["best_energy"] = np.repeat(result.best_energy, levels)
        columns["round_trips"] = result.sample_round_trips.repeat(levels)
        columns["temperature"] = np.tile(temperatures, result.samples)
        return columns | {Named(key): value.T.ravel() for key, value in values.items()}

    @classmethod
    def axis(cls, name: str) -> dict[str, str]:
        """The options of a panel that shows this observable."""
        return {"name": name, "quantity": cls.quantities.get(name, name)}

    @classmethod
    def panels(cls, runs: Runs) -> Iterator[Panel]:
        """The panels of a picture of runs of this kind."""
        overlay, energy = Overlay(runs), cls.axis("energy")
        yield overlay(panels.trace, runs, quantity=energy["quantity"])
        yield overlay(panels.lowest_so_far, runs, quantity=energy["quantity"])
        if len(panels.sampled(runs)) < len(runs):
            return
        curves = {label: run for label, run in runs.items() if len(run.temperatures) > 1}
        own = (name for run in curves.values() for name in cls(run).users_names())
        for name in dict.fromkeys(["energy", "specific_heat", *own]) if curves else ():
            having = {label: run for label, run in curves.items() if name in run.estimates}
            yield overlay(panels.observable, having, **cls.axis(name))
        yield overlay(panels.approach, runs, **energy)
        if ladders := panels.on_ladders(runs):
            yield overlay(panels.flow, ladders)
