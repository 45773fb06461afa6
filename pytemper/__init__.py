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
from pytemper.models import Density, Lattice
from pytemper.results import Result, Study

__all__ = [
    "AcceleratedTempering",
    "Annealing",
    "CoolWalking",
    "Density",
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
