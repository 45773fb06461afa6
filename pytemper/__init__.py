"""Tempering Monte Carlo that tunes itself, on vector kernels and MPI ranks."""

from pytemper.api import load, run, solve
from pytemper.methods import (
    AcceleratedTempering,
    Annealing,
    CoolWalking,
    Metropolis,
    ParallelTempering,
    Reheating,
    SimulatedTempering,
)
from pytemper.models import Density, Lattice, Problem, Tour
from pytemper.results import Result, Study

__all__ = [
    "AcceleratedTempering",
    "Annealing",
    "CoolWalking",
    "Density",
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
    "run",
    "solve",
]
