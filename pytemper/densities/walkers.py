"""The walkers of one chain of a density."""

import numpy as np

from pytemper import checks
from pytemper.core import stored
from pytemper.core.arrays import Array, Floats
from pytemper.core.walkers import Walkers
from pytemper.densities.posterior import Posterior
from pytemper.kernels.density_walkers import Points, padding
from pytemper.storage.tree import Tree


def log_densities(rows: Floats) -> Floats:
    """Of one row or several. A walker's row is its coordinates, its log prior and its energy."""
    return rows[..., -2] - rows[..., -1]


class DensityWalkers(Walkers, Points):
    """They begin as copies of `rows`, which are dealt to the slots in turn."""

    def __init__(
        self, posterior: Posterior, seed: int, replicas: int, rungs: int, rows: Floats
    ) -> None:
        self.posterior, self._dim = posterior, len(posterior.names)
        Points.__init__(self, seed, replicas, rungs, self._dim)
        self._columns = np.array([*range(self._dim), -padding, 1 - padding])
        self.set_rows(np.resize(rows, (replicas * rungs, self._dim + 2)))

    def rows(self) -> Floats:
        """A copy of each slot's row."""
        return np.asarray(self.points)[:, self._columns]

    def set_rows(self, rows: Floats) -> None:
        """Take on a row for each slot, or one for all. Their values are trusted."""
        np.asarray(self.points)[:, self._columns] = rows
        np.asarray(self.cached)[:] = -1

    def states(self) -> Floats:
        points = np.asarray(self.points)[:, : self._dim].copy()
        return points.reshape(self.replicas, self.rungs, 1, -1)

    def set_states(self, states: Array) -> None:
        """Each point that has changed costs an evaluation."""
        points, shape = checks.array("states", states), (self.replicas, self.rungs, 1, self._dim)
        if points.shape != shape:
            raise ValueError(f"states must have shape {shape}, not {points.shape}")
        points, rows = points.reshape(-1, self._dim), self.rows()
        changed = (points != rows[:, :-2]).any(1)
        points = points[changed]
        prior, energies = self.posterior.evaluate(points)
        if np.isinf(energies).any():
            point = self.posterior.density.name_point(points[energies.argmax()])
            raise ValueError(f"a walker cannot be at {point}, where the density is 0")
        rows[changed] = np.column_stack([points, prior, energies])
        self.set_rows(rows)

    def reached(self, target: float) -> bool:
        return bool(self.posterior.best[0] <= target * self.posterior.kernel.gain)

    def save(self) -> Tree:
        rows = self.rows().reshape(self.replicas, self.rungs, -1)
        return self.posterior.likelihood.save(rows[..., :-2]) | {
            "points": rows,
            "best_energy": self.posterior.best[:1] / self.posterior.kernel.gain,
        }

    def restore(self, tree: Tree) -> None:
        rows = stored.finite(tree, "points", (self.replicas, self.rungs, self._dim + 2))
        rows = rows.reshape(-1, self._dim + 2)
        self.posterior.recognise(rows)
        self.set_rows(rows)
