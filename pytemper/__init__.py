"""Tempering Monte Carlo that tunes itself, on vector kernels and MPI ranks."""

from pytemper.alarm import Interrupted
from pytemper.api import load, run, solve
from pytemper.instances import read
from pytemper.methods import (
    AcceleratedTempering,
    Annealing,
    CoolWalking,
    Evolution,
    Metropolis,
    ParallelTempering,
    Reheating,
    SimulatedTempering,
)
from pytemper.models import Density, Graph, Lattice, Problem, Tour
from pytemper.results import Result, Study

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
    "Problem",
    "Reheating",
    "Result",
    "SimulatedTempering",
    "Study",
    "Tour",
    "load",
    "read",
    "run",
    "solve",
]
