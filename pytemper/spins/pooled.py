"""Runs of spins that differ only in their seeds, as one result."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from pytemper.analysis.equilibration import Doubt
from pytemper.analysis.interpolation import interpolated
from pytemper.analysis.measurements import Estimate, disorder_average
from pytemper.analysis.thermodynamics import Values
from pytemper.core.arrays import Floats
from pytemper.spins.result import SpinResult


class PooledSpins(SpinResult):
    """Runs of one model seed measure the same samples again; other model seeds add samples.

    Each run tunes its own ladder, so values are interpolated to the first run's. That run also
    stands for all in what belongs to one run: the model, trace, minima, flow and final states.
    """

    def __init__(self, runs: list[Any]) -> None:
        super().__init__(runs[0]._unrecorded())
        self._first, self._runs = runs[0], runs
        groups: dict[int, list[Any]] = {}
        for run in runs:
            groups.setdefault(run._model_seed, []).append(run)
        self._groups = list(groups.values())
        self._each, self.samples = self.samples, self.samples * len(groups)

    @property
    def model(self) -> Any:
        return self._first.model

    @property
    def _shape(self) -> list[int]:
        return self._first._shape

    @property
    def model_name(self) -> str:
        return self._first._name(self.samples) if self.samples > 1 else self._first.model_name

    # States

    def _energies(self, group: list[Any]) -> Floats:
        return np.array([np.atleast_1d(run.best_energy) for run in group])

    @property
    def best_energy(self) -> Any:
        energies = np.concatenate([self._energies(group).min(0) for group in self._groups])
        return energies if self.samples > 1 else float(energies[0])

    @cached_property
    def best_state(self) -> NDArray[np.int8]:
        states = [
            group[winner].best_state.reshape(-1, *self._shape)[sample]
            for group in self._groups
            for sample, winner in enumerate(self._energies(group).argmin(0))
        ]
        return np.array(states) if self.samples > 1 else states[0]

    @property
    def sample_round_trips(self) -> NDArray[np.int64]:
        return np.hstack([sum(run.sample_round_trips for run in group) for group in self._groups])

    # Averages

    def _joined(self, values_of: Callable[[Any], Floats], points: int = 4) -> Floats:
        """[level, unit, ...] values. A unit is a sample or, if there is just one, a run."""

        def placed(run: Any) -> Floats:
            return interpolated(run.temperatures, values_of(run), self.temperatures, points)

        groups = self._groups if self.samples > 1 else [[run] for run in self._runs]
        return np.concatenate([sum(map(placed, group)) / len(group) for group in groups], 1)

    @cached_property
    def _thermal(self) -> dict[Any, Values]:
        return {run: run._counted().by_sample() for run in self._runs}

    def _values(self, points: int) -> Values:
        return {
            name: self._joined(lambda run, name=name: self._thermal[run][name], points)  # type: ignore[misc]
            for name in self._thermal[self._first]
        }

    def _disorder_average(self, values: Values) -> dict[str, Estimate]:
        units = np.arange(next(iter(values.values())).shape[1])
        words = units[units % self._each % self.measurements.samples_per_word == 0]
        return disorder_average(values, words, self.system)

    def _estimates(self) -> dict[str, Estimate]:
        """An error is at least that of the runs' own, and includes the interpolation's."""
        if not self._first.estimates:
            return {}
        fine, rough = (self._disorder_average(self._values(points)) for points in (4, 3))
        estimates, at = {}, self.temperatures
        for name in self._first.estimates:
            own = [np.interp(at, run.temperatures, run.error(name)) for run in self._runs]
            error = np.maximum(fine[name].error, np.sqrt(np.square(own).sum(0)) / len(own))
            error = np.hypot(error, np.nan_to_num(fine[name].mean - rough[name].mean))
            estimates[name] = replace(fine[name], error=error)
        return estimates

    def by_sample(self) -> dict[str, Floats]:
        if self.samples == 1:
            return super().by_sample()
        return {name: values for name, values in self._values(4).items() if name in self.estimates}

    def _overlap_densities(self) -> tuple[Floats, Floats]:
        densities = self._joined(lambda run: run._overlap_densities()[1])
        pooled = densities if self.samples > 1 else densities.mean(1, keepdims=True)
        return self._first._overlap_densities()[0], pooled

    def _counted(self, sample: int | None = None) -> NoReturn:
        raise ValueError("pooled runs share no bins: use by_sample(), or ask one of members")

    def _doubts(self) -> Iterator[Doubt]:
        found: dict[str, list[tuple[Doubt, Any]]] = {}
        for run in self._runs:
            for doubt in run.doubts:
                levels = np.interp(self.temperatures, run.temperatures, doubt.levels) > 0
                found.setdefault(doubt.check, []).append((replace(doubt, levels=levels), run))
        files = {run: file for file, run in self.members.items()}
        for check, cases in found.items():
            first, run = cases[0]
            others = f" and {len(cases) - 1} more" if len(cases) > 1 else ""
            levels = np.any([doubt.levels for doubt, _ in cases], 0)
            yield Doubt(check, f"in {files[run]}{others}, {first.message}", levels)
