"""Tempering Monte Carlo that tunes itself, on vector kernels and MPI ranks."""

from pytemper.api import load, run, solve
from pytemper.densities import Density, VariationalTempering
from pytemper.methods import (
    AcceleratedTempering,
    Annealing,
    CoolWalking,
    Evolution,
    Metropolis,
    ParallelTempering,
    PopulationAnnealing,
    Reheating,
    SimulatedTempering,
)
from pytemper.problems import Problem
from pytemper.results import Result, Study
from pytemper.running.instances import read
from pytemper.running.stopping import Interrupted
from pytemper.spins import Graph, Lattice
from pytemper.tours import Tour

__all__ = [
    "AcceleratedTempering",
    "Annealing",
    "CoolWalking",
    "Density",
    "Evolution",
    "Graph",
    "Interrupted",
    "Lattice",
    "Metropolis",
    "ParallelTempering",
    "PopulationAnnealing",
    "Problem",
    "Reheating",
    "Result",
    "SimulatedTempering",
    "Study",
    "Tour",
    "VariationalTempering",
    "load",
    "read",
    "run",
    "solve",
]
