"""The coordinates in which samplers work, and how they stand for the user's parameters."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pytemper.core.arrays import Floats


class Coordinates:
    """One for each parameter that is not fixed by equal bounds.

    An integer's coordinate is real, reaches 1/2 past its bounds, and is rounded. Under a prior
    transform, the coordinates are those of the unit cube, and only the transform can map them.
    """

    def __init__(
        self,
        names: Sequence[str],
        bounds: Sequence[Sequence[float | None]],
        periods: Sequence[float | None],
        integers: Sequence[str] | None,
        transformed: bool,
    ) -> None:
        ends = np.array(bounds, float).T
        ends = np.where(np.isnan(ends), [[-math.inf], [math.inf]], ends)
        self._all_names = names
        self.bounds, self.transformed = ends, transformed  # [(low, high), parameter]
        self.free = np.flatnonzero(ends[0] < ends[1])  # the parameter of each coordinate
        self.names = tuple(names[index] for index in self.free)
        self.is_integer = np.array([name in (integers or ()) for name in self.names], bool)
        self.limits = np.outer([-0.5, 0.5], self.is_integer)
        self.limits += ends[:, self.free]
        self.periods = np.array([periods[index] or 0 for index in self.free], float)
        if transformed:
            self.limits[:], self.periods = [[0], [1]], np.sign(self.periods)
        self.are_parameters = not (transformed or integers or len(self.free) < len(names))

    @classmethod
    def recorded(cls, model: dict[str, Any]) -> "Coordinates":
        """Those of a density as an output describes it."""
        integers, transform = model.get("integers"), model.get("prior_transform")
        return cls(model["names"], model["bounds"], model["periods"], integers, bool(transform))

    @property
    def log_volume(self) -> float | None:
        """Of the limits, if they are finite."""
        widths = self.limits[1] - self.limits[0]
        return math.fsum(map(math.log, widths)) if np.isfinite(widths).all() else None

    def of(self, option: str, parameters: Floats) -> Floats:
        """The coordinates of a user's [point, parameter], if there is no prior transform."""
        outside = (parameters < self.bounds[0]) | (parameters > self.bounds[1])
        outside[:, self.free] &= self.periods == 0
        for index in np.nonzero(outside)[1]:
            raise ValueError(f"{option} is outside the bounds of {self._all_names[index]}")
        points = np.ascontiguousarray(parameters[:, self.free])
        for at in np.nonzero(self.is_integer & (points != points.round()))[1]:
            raise ValueError(f"{option} must give a whole number for {self.names[at]}")
        return points

    def rounded(self, points: Floats) -> Floats:
        """Points within the limits, with each integer's coordinate at its whole number."""
        if not self.is_integer.any():
            return points
        whole = np.floor(points + 0.5)
        whole -= points == self.limits[1]
        return np.where(self.is_integer, whole, points)

    def parameters(self, points: Floats) -> Floats:
        """[..., parameter] of [..., coordinate] points, if there is no prior transform."""
        if self.are_parameters:
            return points
        found = np.empty((*points.shape[:-1], self.bounds.shape[1]))
        found[:] = self.bounds[0]
        found[..., self.free] = self.rounded(points)
        return found
