"""The one way in which a density's functions are evaluated."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.densities.functions import CFunction, as_target
from pytemper.densities.gradient import Gradient
from pytemper.densities.likelihood import Cache, Likelihood
from pytemper.kernels.density_targets import Evaluator, Target
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.densities.options import Density


class Posterior:
    """A density's likelihood and prior, within its bounds and periods.

    Points are in sampled coordinates. It counts the likelihood's evaluations, keeps the best
    point, and raises a ValueError that names any point where a function fails. The ranks of `team`
    make every call together, and share the likelihood's evaluations. Compiled code evaluates
    through `kernel`.
    """

    def __init__(self, density: "Density", team: World | None = None) -> None:
        self.density, self.team, self.names = density, team or World(), density.coordinates.names
        self.likelihood = Likelihood(density, self.team)
        log_prior = None if density.log_prior is None else density.calling("log_prior")
        self.prior: Target | None = None  # as the user gave it, without bounds
        if log_prior:
            self.prior = as_target(density.of_coordinates(log_prior))
        elif density.sampled_prior:
            self.prior = as_target(density.sampled_prior.log_density)
        functions = (self.likelihood.function, log_prior)
        self._c_functions = [f for f in functions if isinstance(f, CFunction)]
        low, high = density.limits
        refuse = functools.partial(_refuse, density, self.prior)
        self.kernel = Evaluator(
            self.likelihood.target, self.prior, low, high, density.period_array, refuse
        )
        self.kernel.reject_nan = density.reject_nan
        # A user's function must have memory for a batch, and a job may stop only between batches.
        self.batch = max(density.traits.batch, 256) if density.is_compiled else 16 * self.team.size
        if density.batches:
            self.batch = density.batches.sizes[0]
            self.kernel.rows_passed = None if density.is_compiled else density.batches.rows
        # The prior's log integral within the limits, if it is known. It can then be drawn from.
        self.log_prior_integral = density.log_prior_integral
        self.draw_prior = None if self.log_prior_integral is None else density.draw_prior
        # Of the whole log density. Each point counts as an evaluation.
        self.gradient = None if density.gradient is None else Gradient(density, self)

    def cost(self, count: int) -> int:
        """The most evaluations, padding included, that a call with so many points makes."""
        batches, rest = self.density.batches, count % self.batch
        return count - rest + batches.rows(rest) if batches else count

    @property
    def nan_count(self) -> int:
        """The points that were rejected for a NaN."""
        return self.kernel.nan_count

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
            self.kernel.likelihood = self.likelihood.through(cache)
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

    def save(self) -> Tree:
        """The counts and the best point."""
        tree: Tree = {"evaluations": self.evaluations, "best": self.best.copy()}
        if self.density.reject_nan:
            tree["nan_count"] = self.nan_count
        if not self.density.coordinates.are_parameters:
            found = np.full((1, len(self.density.names)), math.inf)
            if self.best[0] < math.inf:
                found = self.likelihood.parameters(self.best[None, 1:].copy())
            tree["best_parameters"] = found[0]
        return tree

    def restore(self, tree: Tree) -> None:
        self.kernel.evaluations = stored.whole(tree, "evaluations")
        self.kernel.nan_count = stored.whole(tree, "nan_count") if self.density.reject_nan else 0
        self.best[:] = stored.array(tree, "best", self.best.shape)

    def recognise(self, walkers: Floats) -> None:
        """Refuse functions that do not give the best point and these walkers their stored values.

        A walker is its coordinates, its log prior and its energy. Nothing is counted.
        """
        before = self.evaluations, self.nan_count, self.best.copy()
        points = np.vstack([walkers[:, :-2], self.best[1:]])
        found = self.evaluate(points)
        self.kernel.evaluations, self.kernel.nan_count, self.best[:] = before
        now = np.append(found[:, :-1].T, found[1, -1] - found[0, -1])
        then = np.append(walkers[:, -2:], self.best[0])
        differ = np.flatnonzero(~np.isclose(now, then, rtol=1e-9, atol=1e-9))
        if differ.size:
            raise ValueError(
                "the output holds a different job: its function gave another value at "
                + self.density.name_point(points[differ[0] // 2])
            )


def _refuse(density: "Density", prior: Target | None, point: Floats, value: float) -> NoReturn:
    role = "log_prior" if prior and not prior(point[None])[0] < math.inf else "log_prob"
    raise ValueError(f"{role} returned {value} at {density.name_point(point)}")
