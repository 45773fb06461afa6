"""The weights of simulated tempering, and how they are learned."""

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Array, Floats
from pytemper.core.records import Records, free_energy_steps
from pytemper.kernels import numerics
from pytemper.kernels.core import Temperatures
from pytemper.methods import spacing
from pytemper.storage.tree import Tree

FARTHEST = 3.0  # that a guessed step of the weights may be from a measured one


class Weights:
    """The log weights of the levels, and each replica's place and direction on them.

    The weight that evens out occupancy is beta F. Its step over each gap is estimated from the
    records, and pooled with an earlier guess.
    """

    def __init__(self, slots: Temperatures, wanted: Floats) -> None:
        self.slots, self.wanted = slots, wanted  # wanted: the log occupancy
        self.values = wanted.copy()
        self.guessed = np.zeros(len(wanted) - 1)  # the steps of beta F
        self.push = np.zeros(len(wanted))  # extra weight for seldom visited levels
        self.trust = np.zeros(1)  # the guess counts as this many measurements a level
        self.direction = np.ones(len(slots.level), np.int8)

    def guess(self, steps: Floats, trust: float) -> None:
        self.guessed, self.trust[0] = steps, trust
        self._integrate(steps)

    def _integrate(self, steps: Floats) -> None:
        self.values = self.wanted + np.concatenate([[0], np.cumsum(steps)])

    def steps(self, records: Records) -> Floats:
        visits, bridges = records.counts.sum(0), map(records.means, ("to_colder", "to_hotter"))
        bridged = free_energy_steps(1 / records.temperatures[:, None], records.origins, *bridges)
        seen = np.minimum(visits[:-1], visits[1:])
        share = seen / (seen + self.trust + 1e-9)
        # A guess far from what one side of a gap has seen would keep the walker on that side.
        energies, widths = records.mean_energies(), np.diff(1 / records.temperatures)
        one_sided = widths * np.where(visits[:-1] > visits[1:], energies[:-1], energies[1:])
        measured = np.where(seen > 0, bridged[:, 0], one_sided)
        guessed = np.fmin(np.fmax(self.guessed, measured - FARTHEST), measured + FARTHEST)
        return guessed + share * np.nan_to_num(bridged[:, 0] - guessed)

    def update(self, records: Records, exploring: bool) -> None:
        """If `exploring`, also favour the levels that have been seen less than is wanted."""
        self._integrate(self.steps(records))
        if exploring:
            visits = records.counts.sum(0) / numerics.exps(self.wanted)
            # A seldom visited level gains weight in every stage, until it has been measured.
            self.push = np.where(visits < visits.mean() / 20, 1.15 * self.push + 0.5, 0)
            self.values += self.push - numerics.logs(visits + visits.mean() / 100 + 1)

    def save(self) -> Tree:
        return {name: np.array(values) for name, values in self._arrays().items()}

    def restore(self, tree: Tree) -> None:
        limits = {"level": (0, len(self.wanted) - 1), "direction": (-1, 1)}
        for name, values in self._arrays().items():
            values[:] = stored.array(tree, name, values.shape, *limits.get(name, ()))
        if not self.direction.all():
            raise stored.invalid("direction", "is neither up nor down")

    def _arrays(self) -> dict[str, Array]:
        names = ("values", "guessed", "push", "trust", "direction")
        return {"level": np.asarray(self.slots.level), **{n: getattr(self, n) for n in names}}


def integrated(ladder: Floats, betas: Floats, energies: Floats) -> Floats:
    """The steps of beta F along a ladder, from the mean energies at some falling betas."""
    knots = np.union1d(-1 / ladder, -betas)
    values = spacing.interpolate(knots, -betas, energies)
    integral = np.concatenate([[0], np.cumsum(np.diff(knots) * (values[:-1] + values[1:]) / 2)])
    return -np.diff(integral[np.searchsorted(knots, -1 / ladder)])
