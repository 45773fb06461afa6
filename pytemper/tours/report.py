"""How a tour is reported and drawn."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from pytemper.reports.base import Columns, Report
from pytemper.reports.panels import Overlay, Panel, Runs
from pytemper.tours.result import TourResult


class TourReport(Report):
    kind: ClassVar[str] = "tour"
    result: TourResult

    def table(self, name: str) -> Columns:
        if name == "solution" and self.result.started:
            return {"label": self.result.best_labels}
        return super().table(name)

    @classmethod
    def panels(cls, runs: Runs) -> Iterator[Panel]:
        for label, result in runs.items():
            if result.model.coordinates is not None:
                yield Overlay(runs)(_tour, {label: result})
        yield from super().panels(runs)


def _tour(axes: Any, label: str, result: TourResult, colour: str) -> Any:
    """In the first two coordinates; on a globe, north is up."""
    points = result.model.coordinates[np.append(result.best_state, 0)]
    x, y = np.column_stack([points, np.zeros(len(points))]).T[:2]
    x, y = (y, x) if result.model.metric == "geo" else (x, y)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_title(f"The best tour: {result.best_energy:.10g}")
    size = min(3, 30 / math.sqrt(len(points)))
    return axes.plot(x, y, c=colour, marker="o", ms=size, mew=0, lw=max(size / 3, 0.2))[0]
