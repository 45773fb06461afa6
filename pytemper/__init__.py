"""Tempering Monte Carlo that tunes itself, on vector kernels and MPI ranks."""

from pytemper.api import load, run, solve
from pytemper.methods import (
    Annealing,
    Metropolis,
    ParallelTempering,
    Reheating,
    SimulatedTempering,
)
from pytemper.models import Lattice
from pytemper.result import Result, Study

__all__ = [
    "Annealing",
    "Lattice",
    "Metropolis",
    "ParallelTempering",
    "Reheating",
    "Result",
    "SimulatedTempering",
    "Study",
    "load",
    "run",
    "solve",
]
