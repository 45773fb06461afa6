"""A density's `log_prob` as a function of sampled coordinates, with all else that it gives."""

from typing import TYPE_CHECKING

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities.functions import Function, as_target
from pytemper.densities.memo import Memo
from pytemper.parallel.world import World

if TYPE_CHECKING:
    from pytemper.densities.options import Density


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
    """`target` evaluates it. `memo` keeps any transformed parameters, then the derived values."""

    def __init__(self, density: "Density", team: World) -> None:
        self.density, self._transformed = density, density.dim * density.coordinates.transformed
        self.memo = Memo(self._transformed + len(density.derived or ()))
        self.function = density.calling("log_prob")
        if self.memo.width:
            self._shared = shared_out(self._evaluate, team, 1 + self.memo.width)
            self.target = as_target(self._remembering)
        else:
            self.target = as_target(shared_out(density.of_coordinates(self.function), team))

    def _evaluate(self, points: Floats) -> Floats:
        """For each point, the log likelihood and then its row of the memo."""
        parameters = self.density.to_parameters(points)
        found = self.function(parameters).reshape(len(points), -1)
        return np.hstack([found[:, :1], parameters[:, : self._transformed], found[:, 1:]])

    def _remembering(self, points: Floats) -> Floats:
        found = self._shared(points)
        possible = found[:, 0] > -np.inf
        self.memo.add(points[possible], found[possible, 1:])
        return found[:, 0]

    def parameters(self, points: Floats) -> Floats:
        """[point, parameter]. It never calls `log_prob`."""
        if not self._transformed:
            return self.density.to_parameters(points)
        return self.memo.leading(points, self._transformed, self.density.to_parameters)

    def derived(self, points: Floats) -> Floats:
        """[point, derived value]. It calls `log_prob` only at points that the memo lacks."""
        rows = self.memo.rows(points, lambda unknown: self._evaluate(unknown)[:, 1:])
        return rows[:, self._transformed :]
