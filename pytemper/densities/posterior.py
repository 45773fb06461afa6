"""The one way in which a density's functions are evaluated."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities.functions import CFunction, name_point, target_of
from pytemper.kernels.density_targets import Evaluator, PythonTarget, Target
from pytemper.parallel.world import World

if TYPE_CHECKING:
    from pytemper.densities.options import Density

# Given a function and some points, gives the function's values there, perhaps from a cache.
Cache = Callable[[Callable[[Floats], Floats], Floats], Floats]


class Posterior:
    """A density's likelihood and prior, within its bounds and periods.

    It counts the likelihood's evaluations, keeps the best point, and raises a ValueError that
    names any point where a function fails. The ranks of `team` make every call together, and
    share the likelihood's evaluations. Compiled code evaluates through `kernel`.
    """

    def __init__(self, density: "Density", team: World | None = None) -> None:
        self.names, team = density.names, team or World()
        options = density.names, density.vectorized
        likelihood = target_of(density.log_prob, "log_prob", *options)
        self.prior: Target | None = None  # as the user gave it, without bounds
        if density.log_prior is not None:
            self.prior = target_of(density.log_prior, "log_prior", *options)
        self._c_functions = [f for f in (likelihood, self.prior) if isinstance(f, CFunction)]
        low, high = density.limits
        refuse = functools.partial(_refuse, self.names, self.prior)
        self.kernel = Evaluator(
            _shared_out(likelihood, team), self.prior, low, high, density.period_array, refuse
        )
        # A user's function must have memory for a batch, and a job may stop only between batches.
        quick = density.vectorized or density.is_compiled
        self.batch = max(density.traits.batch, 256) if quick else 16 * team.size

    @property
    def evaluations(self) -> int:
        """Of the likelihood, which is not called outside the bounds or the prior's support."""
        return self.kernel.evaluations

    @property
    def best(self) -> Floats:
        """A view of the lowest energy less log prior so far, followed by its point."""
        return np.asarray(self.kernel.best)

    def evaluate(self, points: Floats, cache: Cache | None = None) -> Floats:
        """[(log prior, energy), point] of C-ordered points, whose angles are wrapped in place.

        The energy is minus the log likelihood times `kernel.gain`, which is 1 unless a search
        sets it. It is infinite where the density is 0.
        """
        found, likelihood = np.empty((2, len(points))), self.kernel.likelihood
        if cache:
            self.kernel.likelihood = PythonTarget(functools.partial(cache, likelihood))
        try:
            with self.watching() if self._c_functions else contextlib.nullcontext():
                for i in range(0, len(points), self.batch):
                    found[:, i : i + self.batch] = self.kernel(points[i : i + self.batch])
        finally:
            self.kernel.likelihood = likelihood
        return found

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Within this, `kernel` is spared setting a trap for exceptions in every batch."""
        with contextlib.ExitStack() as stack:
            for function in self._c_functions:
                stack.enter_context(function.watch())
            yield

    def recognise(self, walkers: Floats) -> None:
        """Refuse functions that do not give the best point and these walkers their stored values.

        A walker is its coordinates, its log prior and its energy. Nothing is counted.
        """
        before = self.evaluations, self.best.copy()
        points = np.vstack([walkers[:, :-2], self.best[1:]])
        found = self.evaluate(points)
        self.kernel.evaluations, self.best[:] = before
        now = np.append(found[:, :-1].T, found[1, -1] - found[0, -1])
        stored = np.append(walkers[:, -2:], self.best[0])
        differ = np.flatnonzero(~np.isclose(now, stored, rtol=1e-9, atol=1e-9))
        if differ.size:
            raise ValueError(
                "the output holds a different job: its function gave another value at "
                + name_point(self.names, points[differ[0] // 2])
            )


def _refuse(names: tuple[str, ...], prior: Target | None, point: Floats, value: float) -> NoReturn:
    role = "log_prior" if prior and not prior(point[None])[0] < math.inf else "log_prob"
    raise ValueError(f"{role} returned {value} at {name_point(names, point)}")


def _shared_out(target: Target, team: World) -> Target:
    """A target that the ranks of a team evaluate, each taking its share of every batch."""

    def evaluate(points: Floats) -> Floats:
        values, mine = np.zeros(len(points)), slice(team.rank, None, team.size)
        values[mine] = team.together(lambda: target(points[mine]))
        team.add(values)
        return values

    return PythonTarget(evaluate) if team.size > 1 else target
