"""The named runs of one job: sizes, or methods to compare."""

import itertools
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytemper.analysis import scaling
from pytemper.results.base import Result


@dataclass(frozen=True)
class Study:
    runs: dict[str, Result]

    def __getitem__(self, name: str) -> Result:
        return self.runs[name]

    @property
    def finished(self) -> bool:
        return all(result.finished for result in self.runs.values())

    def _families(self) -> list[list[str]]:
        """Runs with curves that cross, on models that differ in size alone, smallest first."""
        families: dict[str, dict[int, str]] = {}
        for name, result in self.runs.items():
            if result._crossing_signs():
                family, side = json.dumps(result._sizeless_model()), result.system.side
                families.setdefault(family, {}).setdefault(side, name)
        return [[names[side] for side in sorted(names)] for names in families.values()]

    def crossings(self) -> list[dict[str, Any]]:
        """For successive sizes, where xi/L and U4 cross; the temperature is None if they do not."""
        found = []
        for family in self._families():
            signs = self.runs[family[0]]._crossing_signs().items()
            for (name, sign), names in itertools.product(signs, itertools.pairwise(family)):
                pair = [self.runs[run] for run in names]
                small, large = (scaling.Curve(r.temperatures, r.estimates[name]) for r in pair)
                where, error = scaling.crossing(small, large, sign) or (None, None)
                crossing = {
                    "observable": name,
                    "runs": list(names),
                    "sizes": [result.system.side for result in pair],
                    "temperature": where,
                    "error": error,
                    "equilibrated": all(result.equilibrated for result in pair),
                }
                found.append(crossing)
        return found

    def summary(self) -> dict[str, Any]:
        """Each run's summary under "runs", with every "machine" moved to the top."""
        runs = {name: result.summary() for name, result in self.runs.items()}
        models = {json.dumps(run["job"]["model"]) for run in runs.values()}
        bests = [run["best_energy"] for run in runs.values() if run["best_energy"] is not None]
        return {
            "finished": self.finished,
            "sweeps": sum(run["sweeps"] for run in runs.values()),
            "best_energy": np.min(bests, 0).tolist() if bests and len(models) == 1 else None,
            "temperatures": [],
            "observables": {},
            "machine": {name: run.pop("machine") for name, run in runs.items()},
            "runs": runs,
            "crossings": self.crossings(),
        }
