"""Pictures of results: one figure, with the panels that suit its runs."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from pytemper.reports.base import Report, report_of
from pytemper.reports.panels import Runs
from pytemper.results import Result, Study


def save(found: Result | Study, picture: Path) -> None:
    drawn = figure(found.runs if isinstance(found, Study) else {report_of(found).algorithm: found})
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
    by_report: dict[type[Report], Runs] = {}
    for label, result in runs.items():
        by_report.setdefault(type(report_of(result)), {})[label] = result
    panels = [panel for report, own in by_report.items() for panel in report.panels(own)]
    columns = 2 if len(panels) == 4 else min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    drawn = Figure((max(4.6 * columns, 7), 3.5 * rows + 0.6), layout="constrained")
    for index, panel in enumerate(panels, 1):
        panel(drawn.add_subplot(rows, columns, index))
    models = {result.model_name for result in runs.values()}
    drawn.suptitle(models.pop() if len(models) == 1 else "")
    return drawn
