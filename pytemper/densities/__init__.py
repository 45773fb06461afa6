"""A density over real parameters."""

from pytemper.densities import report
from pytemper.densities.options import Density
