"""A density's `log_prob` as a function of sampled coordinates, with all else that it gives."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.densities.functions import Function, as_target
from pytemper.densities.memo import Memo
from pytemper.kernels.density_targets import Target
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.densities.options import Density

# Given a function and some points, gives the function's values there, perhaps from a cache.
Cache = Callable[[Function, Floats], Floats]


def shared_out(function: Function, team: World, *shape: int) -> Function:
    """The ranks of a team each take a share of every batch. `shape` is of one point's value."""

    def evaluate(points: Floats) -> Floats:
        values, mine = np.zeros((len(points), *shape)), slice(team.rank, None, team.size)
        share = points[mine]
        values[mine] = team.together(lambda: function(share) if len(share) else 0)
        team.add(values)
        return values

    return evaluate if team.size > 1 else function


class Likelihood:
    """`target` evaluates it. `memo` keeps any transformed parameters, then the derived values.

    A point's columns are the user's parameters followed by the derived values. Unless they are
    just its coordinates, outputs store them, and so open without the user's code.
    """

    def __init__(self, density: "Density", team: World) -> None:
        self.density, self.function = density, density.calling("log_prob")
        self.width = len(density.names) + len(density.derived or ())
        self.has_columns = bool(density.derived) or not density.coordinates.are_parameters
        self._transformed = density.dim * density.coordinates.transformed
        self.memo = Memo(self._transformed + len(density.derived or ()))
        if self.memo.width:
            self._shared = shared_out(self._evaluate, team, 1 + self.memo.width)
        else:
            self._shared = shared_out(density.of_coordinates(self.function), team)
        self.target = self.through(None)

    def through(self, cache: Cache | None) -> Target:
        """A target whose values, and all that comes with them, pass through any cache."""
        values = partial(cache, lambda x: self._shared(x).ravel()) if cache else self._shared
        return as_target(partial(self._remembering, values) if self.memo.width else values)

    def _evaluate(self, points: Floats) -> Floats:
        """For each point, the log likelihood and then its row of the memo."""
        parameters = self.density.to_parameters(points)
        found = self.function(parameters).reshape(len(points), -1)
        return np.hstack([found[:, :1], parameters[:, : self._transformed], found[:, 1:]])

    def _remembering(self, values: Function, points: Floats) -> Floats:
        found = values(points).reshape(len(points), -1)
        possible = found[:, 0] > -np.inf
        self.memo.add(points[possible], found[possible, 1:])
        return found[:, 0]

    def parameters(self, points: Floats) -> Floats:
        """[point, parameter]. It never calls `log_prob`."""
        if not self._transformed:
            return self.density.to_parameters(points)
        return self.memo.leading(points, self._transformed, self.density.to_parameters)

    def columns(self, points: Floats) -> Floats:
        """[point, column]. It calls `log_prob` only at points that the memo lacks."""
        if not self.density.derived:
            return self.parameters(points)
        rows = self.memo.rows(points, lambda unknown: self._evaluate(unknown)[:, 1:])
        return rows if self._transformed else np.hstack([self.parameters(points), rows])

    def save(self, points: Floats) -> Tree:
        """The "columns" of [..., coordinate] points, if they are not the coordinates."""
        if not self.has_columns:
            return {}
        columns = self.columns(points.reshape(-1, points.shape[-1]))
        return {"columns": columns.reshape(*points.shape[:-1], self.width)}

    def restore(self, points: Floats, tree: Tree) -> None:
        """Take in what `save` gave for [point, coordinate]."""
        if self.memo.width:
            columns = np.asarray(stored.shaped(tree, "columns", (len(points), self.width)))
            if columns.dtype.kind != "f":
                raise stored.invalid("columns", "are not real numbers")
            self.memo.add(points, columns[:, -self.memo.width :])
