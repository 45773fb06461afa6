"""Rank 0 writes other ranks' bins and chains without holding them. Run under mpirun, --with-mpi."""

import tracemalloc

import cases
import pytest
from harness import fingerprint

import pytemper as pt
from pytemper.storage.store import Store

pytestmark = pytest.mark.mpi(min_size=2)


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr("pytemper.storage.tree.PIECE_BYTES", 20_000)
    monkeypatch.setattr("pytemper.storage.lazy.EAGER_BYTES", 1000)
    monkeypatch.setattr("pytemper.results.base.MOST_BINS_READ", 0)
    monkeypatch.setattr("pytemper.results.chains.KEPT_CHAINS", 1)


@pytest.mark.parametrize("case", ["ensemble", "annealed ensemble", "density", "tour"])
def test_pieces_give_the_numbers_of_the_whole(case, shared, mpi, monkeypatch):
    in_pieces = cases.run(case, output=shared)
    streamed, one = fingerprint(in_pieces), in_pieces.error("energy", sample=0)
    monkeypatch.undo()
    whole = cases.run(case, comm=mpi.COMM_SELF)
    assert streamed == fingerprint(whole)
    assert one.tolist() == whole.error("energy", sample=0).tolist()
    stored = pt.load(shared)._tree["results"]["observables"]["energy"]["error"]
    assert stored.tolist() == whole.error("energy").tolist()


@pytest.mark.parametrize(
    "job",
    [
        {
            "model": pt.Lattice((2, 2), samples=500),
            "method": pt.ParallelTempering(temperatures=range(1, 9)),
            "sweeps": 1260,
        },
        {
            "model": pt.Density("mixture", step=1, batch=64),
            "method": pt.Metropolis(),
            "sweeps": 60,
            "chains": 60,
        },
    ],
    ids=["bins", "chains"],
)
def test_a_checkpoint_takes_far_less_memory_than_its_size(job, shared, monkeypatch):
    monkeypatch.setattr("pytemper.densities.draws.MOST_JUDGED", 0)
    write, peaks = Store.write, []

    def traced(*arguments):
        tracemalloc.start()
        write(*arguments)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    monkeypatch.setattr(Store, "write", traced)
    pt.run(**job, seed=1, output=shared)
    assert 0 < max(peaks) < shared.stat().st_size / 3
