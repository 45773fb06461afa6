"""Ising spins on lattices and graphs."""

from pytemper.spins import population_result, report
from pytemper.spins.graph import Graph
from pytemper.spins.lattice import Lattice
