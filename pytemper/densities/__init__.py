"""A density over real parameters."""

from pytemper.densities import population_result, report
from pytemper.densities.options import Density
from pytemper.densities.variational import result as variational_result
from pytemper.densities.variational.method import VariationalTempering
