"""A density's own move: Metropolis-Hastings with steps and jumps, which tunes itself."""

from typing import TYPE_CHECKING

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.core.move import BoundMove
from pytemper.densities.proposals import MOST_ANCHORS, MOST_FIXED_ANCHORS
from pytemper.densities.walkers import DensityWalkers, log_densities
from pytemper.kernels.core import Temperatures
from pytemper.kernels.density_moves import MetropolisHastings
from pytemper.kernels.density_proposals import score_columns
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.densities.landscape import DensityLandscape


class DensityMove(BoundMove, MetropolisHastings):
    """Unless `searching`, it keeps draws: at T = 1, or else at the coldest level."""

    def __init__(
        self, landscape: "DensityLandscape", walkers: DensityWalkers, searching: bool
    ) -> None:
        MetropolisHastings.__init__(self, walkers, landscape.posterior.kernel, landscape.draws)
        self.landscape, self.walkers, self.searching = landscape, walkers, searching

    def use_ladder(self, temperatures: Floats) -> None:
        if temperatures[0] == 0:
            raise ValueError("a density cannot be annealed to T = 0")
        most = MOST_FIXED_ANCHORS if self.landscape.density.step else MOST_ANCHORS
        picks = np.linspace(0, len(temperatures) - 1, min(most, len(temperatures))).round()
        self.anchors = temperatures[picks.astype(int)]
        kept = 1.0 if 1 in temperatures else temperatures[0]
        self.landscape.draws.beta = np.nan if self.searching else 1 / kept
        self._renew()

    def _renew(self) -> None:
        proposals, self.log_z = self.landscape.proposals(self.anchors, self.searching)
        self.scores = np.zeros((len(self.anchors), score_columns))
        np.asarray(self.bridges)[:] = 0
        self.use(proposals, self.scores)

    def adapt(self, slots: Temperatures, sweep: int, last: bool) -> None:
        """Walkers still in burn-in go to the main mode: no jump leaves the mixture's far tail."""
        landscape, rows = self.landscape, self.walkers.rows()
        landscape.adapt(sweep, self.anchors, self.scores, last)
        strays = landscape.is_burn_in(log_densities(rows), np.ravel(slots.beta))
        if strays.any() and not self.searching:
            tops = landscape.modes.means[:1].copy()
            rows[strays] = np.append(tops, landscape.evaluate(tops))
            self.walkers.set_rows(rows)
        self._renew()

    def save(self) -> Tree:
        return {
            "log_z_guesses": self.log_z[[0, -1]],
            "scores": self.scores,
            "bridges": np.array(self.bridges),
        }

    def restore(self, tree: Tree) -> None:
        scores = stored.finite(tree, "scores", self.scores.shape, 0)
        if (scores[:, [1, 3]] > scores[:, [0, 2]]).any():
            raise stored.invalid("scores", "accept more proposals than were made")
        self.scores[:] = scores
        np.asarray(self.bridges)[:] = stored.finite(tree, "bridges", (2, 2), 0)
