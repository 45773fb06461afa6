"""Run these under mpirun, with --with-mpi."""

import json

import cases
import numpy as np
import pytest
from harness import fingerprint

import pytemper as pt
from pytemper.parallel import torus

pytestmark = pytest.mark.mpi(min_size=2)


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(torus, "SMALLEST_BLOCK", 1)


def alone(mpi, work):
    return mpi.COMM_WORLD.bcast(work() if mpi.COMM_WORLD.rank == 0 else None)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("case", cases.CASES)
def test_the_same_bits_as_one_process_and_after_changing_ranks(case, mpi, shared, monkeypatch):
    world, sweeps = mpi.COMM_WORLD, cases.CASES[case][2]["sweeps"]
    expected = alone(mpi, lambda: fingerprint(cases.run(case, comm=mpi.COMM_SELF)))
    if world.size <= 6:
        with monkeypatch.context() as patch:
            patch.setattr("pytemper.parallel.mailbox.LARGEST_MESSAGE", -1)  # as on several nodes
            assert fingerprint(cases.run(case)) == expected
    assert not cases.run_until(case, sweeps // 3, monkeypatch, output=shared).finished
    fewer = world.Split(world.rank < (world.size + 1) // 3)
    if world.rank < (world.size + 1) // 3:
        cases.run_until(case, sweeps // 2, monkeypatch, output=shared, comm=fewer)
    world.Barrier()
    fewer.Free()
    result = cases.run(case, output=shared)
    assert fingerprint(result) == expected
    spins_in_a_population = "population" in case and "density" not in case
    assert (result.summary()["machine"]["ranks_used"] > 1) == (
        case not in ("small ladder", "graph", "cool graph") and not spins_in_a_population
    )


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("case", cases.ROUNDS)
def test_rounds_give_the_same_bits_as_one_process(case, mpi, shared, monkeypatch):
    monkeypatch.setattr(cases, "CASES", cases.ROUNDS)
    expected = alone(mpi, lambda: fingerprint(cases.run(case, comm=mpi.COMM_SELF)))
    assert fingerprint(cases.run(case)) == fingerprint(cases.run(case, output=shared)) == expected


@pytest.mark.parametrize("case", cases.VARIATIONAL)
def test_variational_tempering_gives_the_same_bits(case, mpi, shared, monkeypatch):
    monkeypatch.setattr(cases, "CASES", cases.VARIATIONAL)
    expected = alone(mpi, lambda: fingerprint(cases.run(case, comm=mpi.COMM_SELF)))
    whole = json.loads(expected[0])["sweeps"]
    assert not cases.run_until(case, whole // 2, monkeypatch, output=shared).finished
    stop = {"output": shared, "comm": mpi.COMM_SELF}
    alone(mpi, lambda: cases.run_until(case, whole - 2, monkeypatch, **stop).sweeps)
    result = cases.run(case, output=shared)
    assert fingerprint(result) == expected
    assert result.machine["ranks_used"] > 1


def test_a_square_lattice_makes_the_squarest_torus(mpi):
    machine = pt.run(pt.Lattice((256, 256)), pt.Metropolis(), sweeps=2).summary()["machine"]
    grids = {2: [2, 1], 3: [3, 1], 4: [2, 2], 6: [3, 2], 16: [4, 4]}
    assert machine["process_grid"] == grids.get(mpi.COMM_WORLD.size, machine["process_grid"])
    assert machine["ranks_used"] == mpi.COMM_WORLD.size


def test_as_many_ranks_as_temperatures_hold_one_replica_each(mpi):
    size = mpi.COMM_WORLD.size
    result = pt.run(pt.Lattice((32, 32)), pt.ParallelTempering(levels=size, replicas=1), sweeps=40)
    machine = result.summary()["machine"]
    assert (machine["teams"], machine["process_grid"]) == (size, [1, 1])


def test_a_density_has_a_chain_for_each_rank_and_keeps_that_number(mpi, shared):
    world, density = mpi.COMM_WORLD, pt.Density("periodic")
    first = pt.run(density, sweeps=200, output=shared)
    assert len(first.draws) == first.job["chains"] == max(4, world.size)
    longer = alone(
        mpi, lambda: pt.run(density, sweeps=300, output=shared, comm=mpi.COMM_SELF).draws
    )
    assert len(longer) == max(4, world.size)


def test_a_costly_density_has_a_level_on_each_rank(mpi):
    calls, size = [], mpi.COMM_WORLD.size
    density = pt.Density(lambda x: calls.append(1) or -x @ x, start=[0.0], step=0.5)
    method = pt.ParallelTempering(temperatures=np.geomspace(1, 9, size))
    pt.run(density, method, sweeps=100, chains=1)
    assert 100 <= len(calls) < 150


def test_a_nan_on_one_rank_stops_all(mpi, shared):
    calls = []

    def log_prob(x):
        calls.append(1)
        return np.nan if mpi.COMM_WORLD.rank == 1 and len(calls) > 500 else -x @ x

    with pytest.raises(ValueError, match="returned nan at x0 = "):
        pt.run(pt.Density(log_prob, [(-3, 3)]), sweeps=1000, output=shared, checkpoint_every=0)
    assert not pt.load(shared).finished


def test_a_timed_search_of_a_graph_uses_every_rank(mpi):
    result = pt.solve(cases.GRAPH, time_limit=0.1)
    assert result.machine["ranks_used"] == result.job["chains"] == mpi.COMM_WORLD.size


def test_surplus_ranks_idle_and_one_line_says_so(mpi, capsys):
    result = pt.run(pt.Lattice((4, 4)), pt.Metropolis(), sweeps=10)
    said = "".join(mpi.COMM_WORLD.allgather(capsys.readouterr().err))
    assert (
        said == f"pytemper: has work for 1 of {mpi.COMM_WORLD.size} ranks; the others stay idle\n"
    )
    assert len(set(mpi.COMM_WORLD.allgather((result.seed, result.best_energy)))) == 1


def test_bad_input_on_one_rank_is_raised_on_all(mpi):
    with pytest.raises(ValueError, match="sweeps must be from 1"):
        pt.run(pt.Lattice((4, 4)), sweeps=-1 if mpi.COMM_WORLD.rank == 1 else 10)
    with pytest.raises(ValueError, match="different jobs"):
        pt.run(pt.Lattice((4, 4), seed=mpi.COMM_WORLD.rank), sweeps=10)
    with pytest.raises(ValueError, match="different jobs"):
        pt.run(pt.Lattice((4, 4)), sweeps=10, seed=mpi.COMM_WORLD.rank)


def test_a_bad_output_is_raised_on_all(shared):
    with pytest.raises(ValueError, match=r"cannot write .*No such file"):
        pt.run(pt.Lattice((4, 4)), sweeps=10, output=shared / "none.h5")
    pt.run(pt.Lattice((4, 4)), sweeps=10, output=shared)
    with pytest.raises(ValueError, match="different job"):
        pt.run(pt.Lattice((4, 5)), sweeps=10, output=shared)
