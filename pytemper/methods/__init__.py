"""How temperatures move. Each method is written once, against the interface of models/base.py."""

from pytemper.methods.accelerated_tempering import AcceleratedTempering
from pytemper.methods.annealing import Annealing
from pytemper.methods.base import Method
from pytemper.methods.cool_walking import CoolWalking
from pytemper.methods.evolution import Evolution
from pytemper.methods.metropolis import Metropolis
from pytemper.methods.parallel_tempering import ParallelTempering
from pytemper.methods.reheating import Reheating
from pytemper.methods.simulated_tempering import SimulatedTempering

METHODS: dict[str, type[Method]] = {
    method.kind: method
    for method in (
        Metropolis,
        Annealing,
        SimulatedTempering,
        AcceleratedTempering,
        ParallelTempering,
        CoolWalking,
        Reheating,
        Evolution,
    )
}
