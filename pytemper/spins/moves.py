"""The moves of spins, bound to each engine's walkers. Their kernels are in spins_moves.pyx."""

from pytemper.core.arrays import Floats
from pytemper.core.move import BoundMove
from pytemper.kernels import numerics, spins_moves
from pytemper.spins.engines.base import SpinWalkers
from pytemper.spins.engines.ensemble import EnsembleWalkers
from pytemper.spins.engines.graph import GraphWalkers
from pytemper.spins.engines.terms import class_costs
from pytemper.spins.engines.torus import TorusWalkers, keeps_streams


class SingleFlips(BoundMove, spins_moves.SingleFlips):
    """Metropolis sweeps of single spins."""

    walkers: SpinWalkers

    def use_ladder(self, temperatures: Floats) -> None:
        self.walkers.fixed_point.resolution.check_temperature(float(temperatures.max()))


class TorusFlips(SingleFlips, spins_moves.TorusFlips):
    def __init__(self, walkers: TorusWalkers) -> None:
        shape = (len(walkers.spins), 4 * walkers.block.places.size)
        streams = numerics.aligned_zeros(shape) if keeps_streams(walkers.geometry) else None
        super().__init__(walkers, class_costs(walkers.hamiltonian), streams)
        self.walkers = walkers


class EnsembleFlips(SingleFlips, spins_moves.EnsembleFlips):
    reversible = False

    def __init__(self, walkers: EnsembleWalkers) -> None:
        super().__init__(walkers, class_costs(walkers.hamiltonian))
        self.walkers = walkers


class GraphFlips(SingleFlips, spins_moves.GraphFlips):
    """For a search they are not exact, and on a constrained graph spins also flip in pairs."""

    walkers: GraphWalkers

    def __init__(self, walkers: GraphWalkers, searching: bool) -> None:
        super().__init__(walkers, searching, searching and walkers.constrained)
        self.walkers = walkers


class Houdayer(BoundMove, spins_moves.Houdayer):
    reversible = False
