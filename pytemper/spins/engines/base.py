"""What the walkers of all three engines share, and what those of the two lattice engines do."""

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats, Ints
from pytemper.core.walkers import Request, Walkers
from pytemper.kernels import spins as kernels
from pytemper.parallel.spread import Spread
from pytemper.spins.couplings import Hamiltonian
from pytemper.spins.engines.terms import term_count
from pytemper.spins.fixed_point import FixedPoint
from pytemper.spins.packing import Words
from pytemper.storage.tree import Tree


def within_rounding(target: float) -> float:
    """The highest energy that counts as reaching `target`."""
    return target + 1e-12 * abs(target)


def check_packing(tree: Tree, name: str, value: int) -> None:
    """Refuse stored states that are packed in another way."""
    stored.whole(tree, name, value, value)


class SpinWalkers(Walkers, kernels.SpinWalkers):
    spins: Words  # this rank's, in the engine's own layout
    fixed_point: FixedPoint

    def put(self, words: Words) -> None:
        """Take on an earlier copy of `spins`."""
        self.spins[...] = words

    def copy(self, targets: Ints, sources: Ints) -> None:
        """Overwrite the walkers of some slots with those of others. One rank must hold them all."""
        raise NotImplementedError

    def pairs(self) -> kernels.ReplicaPairs:
        """The operations on pairs of these walkers' replicas."""
        raise NotImplementedError


class LatticeWalkers(SpinWalkers):
    def __init__(self, hamiltonian: Hamiltonian, request: Request, spread: Spread) -> None:
        self.hamiltonian, self.geometry, self.spread = hamiltonian, hamiltonian.geometry, spread
        self.fixed_point = fixed = hamiltonian.fixed_point
        self.term_count = term_count(hamiltonian)
        super().__init__(
            request.seed,
            request.replicas,
            request.rungs,
            len(spread.samples),
            spread.samples.start,
            sites=self.geometry.sites,
            terms=self.term_count,
            limbs=fixed.limbs,
            unit=fixed.unit,
            fine=fixed.fine,
        )

    def _precise_best_energy(self) -> Ints:
        """The `precise_energy` of each sample's best state."""
        raise NotImplementedError

    def _true_best_energy(self) -> Floats:
        """Of all ranks' samples, by the unrounded coefficients."""
        if self.fixed_point.exact:
            return self.spread.gather(np.array(self.best_energy))
        return self.spread.gather(self.fixed_point.from_precise_sums(self._precise_best_energy()))

    def reached(self, target: float) -> bool:
        target = within_rounding(target)
        rounding = self.fixed_point.unit * self.geometry.sites * self.term_count
        if self.spread.gather(np.array(self.best_energy)).max() > target + rounding:
            return False
        return bool(self._true_best_energy().max() <= target)

    def _save_best_energy(self) -> Tree:
        return {
            "best_energy": self._true_best_energy(),
            "rounded_best_energy": self.spread.gather(np.array(self.best_energy)),
        }

    def _adopt_as_best(self, tree: Tree) -> None:
        """Make the walkers' present state the best, unless the stored run had seen no energy.

        Its energy is computed afresh, since the stored one may have been rounded to another unit.
        """
        saved = stored.array(tree, "rounded_best_energy", (self.spread.total,))
        best = np.asarray(self.best_energy)
        best[:] = np.inf
        self.energies()
        best[self.spread.mine(saved) == np.inf] = np.inf
