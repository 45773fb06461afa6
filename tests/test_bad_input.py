"""Bad input raises a short ValueError that names the cause, before any sweep."""

import numpy as np
import pytest

import pytemper as pt
from pytemper.core.sampler import Sampler

L, PT, ST = pt.Lattice, pt.ParallelTempering, pt.SimulatedTempering
SMALL = L((4, 4))
NAN = np.ones((4, 4, 2))
NAN[1, 2, 0] = np.nan
BAD = {
    "each side of shape must be from 2": lambda: L((4, 1)),
    "each side of shape must be a whole number": lambda: L((4, 2.5)),
    "1 to 4 sides": lambda: L((2,) * 5),
    "shape must be a list": lambda: L(16),
    "too large for memory: 1e.12 sites": lambda: L((10**6, 10**6)),
    "or fewer samples": lambda: pt.run(L((2, 2), samples=2**24), pt.ParallelTempering(levels=64)),
    "too large for memory: a rank needs": lambda: pt.run(L((2**18, 2**18), "gaussian")),
    "did you mean 'gaussian'": lambda: L((4, 4), "gausian"),
    r"couplings\[1, 2, 0\] must be finite": lambda: L((4, 4), NAN),
    r"couplings must have shape \(4, 4, 2\)": lambda: L((4, 4), np.ones((2, 4, 4))),
    "array of real numbers": lambda: L((4, 4), NAN * 1j),
    "rows differ in length": lambda: L((2,), [[1], [1, 2]]),
    "field must be a number": lambda: L((4, 4), field=np.nan),
    "field must be at most": lambda: L((4, 4), field=np.inf),
    "negative_share must be at most 1": lambda: L((4, 4), negative_share=50),
    "mean applies only": lambda: L((4, 4), mean=1),
    "periodic has 3 entries": lambda: L((4, 4), periodic=[True] * 3),
    "periodic must be true or false": lambda: L((4, 4), periodic="no"),
    "samples must be from 1": lambda: L((4, 4), samples=0),
    "temperature must be positive": lambda: pt.Metropolis(-1),
    "t_min must be positive, not 0": lambda: ST(0, 1),
    r"t_min \(2\) must be below t_max": lambda: PT(2, 1),
    "temperatures must all differ": lambda: PT(temperatures=[1, 2, 1]),
    "levels is 5, but temperatures give 2": lambda: PT(temperatures=[1, 2], levels=5),
    "needs at least 2 replicas": lambda: PT(replicas=1, cluster_moves=True),
    "cannot reach t_min = 0": lambda: pt.Annealing(0, 1),
    "each temperature of schedule": lambda: pt.Annealing(schedule=[1, -1]),
    "3 steps for 2 sweeps": lambda: pt.run(SMALL, pt.Annealing(schedule=[3, 2, 1]), 2),
    "use parallel tempering for an ensemble": lambda: pt.run(L((4, 4), samples=2), ST()),
    "model must be a model": lambda: pt.run("lattice"),
    "method must be a method": lambda: pt.run(SMALL, pt.Annealing),
    "sweeps must be a whole number": lambda: pt.run(SMALL, sweeps=True),
    "seed must be from 0": lambda: pt.run(SMALL, seed=-1),
    "must exceed tune_sweeps": lambda: pt.run(SMALL, sweeps=10, tune_sweeps=10),
    "time_limit must be at least 0": lambda: pt.solve(SMALL, time_limit=-1),
    r"only \+1 and -1": lambda: pt.run(SMALL, initial_state=np.zeros((4, 4))),
    "initial_state has shape": lambda: pt.run(SMALL, initial_state=np.ones(16)),
    "output must be a path": lambda: pt.run(SMALL, output=3),
    "cannot write .*No such file": lambda: pt.run(SMALL, output="missing/run.h5"),
    "not a regular file": lambda: pt.run(SMALL, output="."),
    "comm must be an mpi4py communicator": lambda: pt.run(SMALL, comm="world"),
    "cannot read none.h5": lambda: pt.load("none.h5"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(message, monkeypatch, tmp_path):
    monkeypatch.delattr(Sampler, "advance")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message) as caught:
        BAD[message]()
    assert len(str(caught.value)) < 200
    assert not list(tmp_path.iterdir())


def test_a_result_names_its_observables():
    result = pt.run(SMALL, pt.Metropolis(), sweeps=10)
    with pytest.raises(ValueError, match="did you mean 'magnetization'"):
        result.mean("magnetisation")
    with pytest.raises(ValueError, match="needs a run on a ladder"):
        result.reweight("energy", 1.0)
    with pytest.raises(ValueError, match="a search gives best_energy"):
        pt.solve(SMALL, 10).mean("energy")
