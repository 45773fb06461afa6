"""Plain states of a lattice are whole on every rank, however it is cut."""

import numpy as np
import pytest

import pytemper as pt
from pytemper.core.walkers import Request
from pytemper.parallel.world import World


@pytest.mark.parametrize(("replicas", "rungs"), [(1, 1), (2, 1), (2, 5)])
def test_plain_states_on_a_torus(mpi, replicas, rungs):
    lattice = pt.Lattice((9, 131, 15), periodic=[True, True, False])
    states = np.random.default_rng(1).choice([-1, 1], (replicas, rungs, 1, *lattice.shape))
    with World.of(mpi.COMM_WORLD).session() as world:
        walkers = lattice.landscape(None).parts(Request(1, replicas, rungs), world).walkers
        walkers.set_states(states)
        assert np.array_equal(walkers.states(), states)
        energies = [lattice.energy(state) for state in states.reshape(-1, *lattice.shape)]
        assert walkers.energies().ravel().tolist() == energies
