"""How temperatures move. Each method is written once, against the interfaces of core/."""

from pytemper.methods.accelerated_tempering import AcceleratedTempering
from pytemper.methods.annealing import Annealing
from pytemper.methods.cool_walking import CoolWalking
from pytemper.methods.evolution import Evolution
from pytemper.methods.metropolis import Metropolis
from pytemper.methods.parallel_tempering import ParallelTempering
from pytemper.methods.population_annealing import PopulationAnnealing
from pytemper.methods.reheating import Reheating
from pytemper.methods.simulated_tempering import SimulatedTempering
