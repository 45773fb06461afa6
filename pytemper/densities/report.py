"""How a density is reported."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities import plots
from pytemper.densities.result import DensityResult
from pytemper.reports.base import HEADINGS, Columns, Named, Report
from pytemper.reports.formatting import columns_of, with_error
from pytemper.reports.panels import Panel, Runs

MOST_MODES = 8


class DensityReport(Report):
    kind: ClassVar[str] = "density"
    result: DensityResult

    def headings(self) -> dict[str, str]:
        return {name: words for name, words in HEADINGS.items() if name in self.result.estimates}

    def users_names(self) -> list[str]:
        return self.result._column_names

    def findings(self) -> Iterator[str]:
        result = self.result
        yield f"{result.evaluations:,} evaluations; best energy {result.best_energy:.12g}"
        if result.job["model"].get("reject_nan"):
            yield f"{result.nan_count:,} points gave NaN, and were rejected"
        columns = {"parameter": result.names, "best": [f"{x:.8g}" for x in result.best_state]}
        if not result.is_search:
            yield from self._evidence()
            yield from self._modes()
        if result.draws.size and not result.is_search:
            columns |= _statistics(result.draws.transpose(2, 0, 1))
            columns["R-hat"] = [f"{x:.3f}" for x in result.r_hat]
            columns["ESS"] = [f"{x:,.0f}" for x in result.ess]
        yield ""
        yield from columns_of(columns, left=1)
        if result.derived and result.draws.size and not result.is_search:
            derived = {"derived": list(result.derived)} | _statistics(result.derived.values())
            yield ""
            yield from columns_of(derived, left=1)

    def _evidence(self) -> Iterator[str]:
        result = self.result
        if result.log_evidence is not None and result.log_evidence_error is not None:
            yield f"log evidence = {with_error(result.log_evidence, result.log_evidence_error)}"
        if result.log_z is None or result.log_z_error is None:
            yield f"No log Z: {result.why_no_log_z}"
        else:
            log_z = with_error(result.log_z, result.log_z_error)
            modes = f", of the modes found ({len(result.modes)})" if len(result.modes) else ""
            yield f"log Z = {log_z}{modes}"

    def _modes(self) -> Iterator[str]:
        weights, basin = self.result.mode_weights, self.result.smallest_basin
        if len(weights) > 1:
            listed = ", ".join(f"{weight:.3f}" for weight in weights[:MOST_MODES])
            yield f"The modes have weights {listed}" + ", ..." * (len(weights) > MOST_MODES)
        if basin is not None and basin < 1:
            origin = "the starting points" if self.result.log_z is None else "the prior"
            share = f"{100 * basin:.2g}% of {origin}"
            yield f"A mode whose basin holds under {share} may have been missed"
        elif basin is not None:
            yield "Too few climbs ended at a peak to rule out other modes"

    def comparison(self) -> dict[str, str]:
        cells, error = (
            {"seconds": f"{self.result.machine['seconds']:.1f}"},
            self.result.weight_error,
        )
        return cells if error is None else cells | {"weight error": f"{error:.3f}"}

    def table(self, name: str) -> Columns:
        if name != "draws":
            return super().table(name)
        result = self.result
        chain, draw = np.indices(result.log_probs.shape).reshape(2, -1)
        columns: Columns = {"chain": chain, "draw": draw}
        return columns | {Named(name): values.ravel() for name, values in result.columns.items()}

    @classmethod
    def panels(cls, runs: Runs) -> Iterator[Panel]:
        return plots.panels(runs)


@np.errstate(invalid="ignore", over="ignore")  # a derived value may be infinite
def _statistics(draws: Iterable[Floats]) -> dict[str, list[str]]:
    """Of each quantity's draws. The spread is taken about one of them, so that a constant has 0."""
    rows = [(x.mean(), (x - x.flat[0]).std(), *np.quantile(x, [0.05, 0.5, 0.95])) for x in draws]
    titles = ("mean", "sd", "5%", "50%", "95%")
    return {title: [f"{row[i]:.5g}" for row in rows] for i, title in enumerate(titles)}
