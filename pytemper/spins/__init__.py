"""Ising spins on lattices and graphs."""

from pytemper.spins import report
from pytemper.spins.graph import Graph
from pytemper.spins.lattice import Lattice
