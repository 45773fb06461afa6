"""Signals that reach a Python call, and output streams that close under a run."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys

import layouts
import pytest
from harness import ENVIRONMENT, fingerprint, launch, on_both_libraries

import pytemper as pt
from pytemper.core.sampler import Sampler
from pytemper.running.stopping import STOP_SIGNALS

JOB = {"model": pt.Lattice((8, 8)), "method": pt.Metropolis(), "sweeps": 5000, "seed": 1}
FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.usefixtures("usual_signals")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "run.h5"


@pytest.fixture
def at_first_sweep(monkeypatch):
    def arrange(action, *arguments):
        advance = Sampler.advance

        def act_then_advance(sampler, stop):
            if sampler.sweep == 0:
                action(*arguments)
            return advance(sampler, stop)

        monkeypatch.setattr(Sampler, "advance", act_then_advance)

    return arrange


def test_ctrl_c_checkpoints_and_raises(at_first_sweep, output):
    expected = fingerprint(pt.run(**JOB))
    at_first_sweep(signal.raise_signal, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt) as caught:
        pt.run(**JOB, output=output)
    error = pickle.loads(pickle.dumps(caught.value))
    assert type(error) is pt.Interrupted
    assert (error.result.sweeps, error.result.finished) == (1, False)
    assert fingerprint(error.result) == fingerprint(pt.load(output))
    assert fingerprint(pt.run(**JOB, output=output)) == expected


def test_ctrl_c_leaves_the_dimod_sampler(monkeypatch):
    dimod = pytest.importorskip("dimod")
    from pytemper.ocean import TemperingSampler

    monkeypatch.setattr(
        "pytemper.running.progress.Progress.show", lambda *_: signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt) as caught:
        TemperingSampler().sample(dimod.generators.ran_r(1, 20, seed=1), time_limit=100)
    assert caught.value.result.best_state.shape == (20,)


def test_sigusr1_only_stops_the_run(at_first_sweep):
    at_first_sweep(signal.raise_signal, signal.SIGUSR1)
    assert pt.run(**JOB).sweeps == 1


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_an_ignored_signal_stays_ignored(number, at_first_sweep):
    signal.signal(number, signal.SIG_IGN)
    at_first_sweep(signal.raise_signal, number)
    assert pt.run(**JOB).finished


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_the_programs_handler_is_called_after_the_checkpoint(number, at_first_sweep, output):
    calls = []

    def handler(number, _):
        calls.append((number, pt.load(output).sweeps))

    signal.signal(number, handler)
    at_first_sweep(signal.raise_signal, number)
    assert not pt.run(**JOB, output=output).finished
    assert calls == [(number, 1)]
    assert signal.getsignal(number) is handler


def test_sigterm_checkpoints_and_kills(at_first_sweep, output):
    at_first_sweep(signal.raise_signal, signal.SIGTERM)
    worker = FORK.Process(target=pt.run, kwargs=JOB | {"output": output})
    worker.start()
    worker.join()
    assert worker.exitcode == -signal.SIGTERM
    assert pt.load(output).sweeps == 1
    assert list(output.parent.iterdir()) == [output]


def test_a_worker_forked_during_a_run_can_be_terminated(at_first_sweep):
    statuses = []

    def fork():
        worker = FORK.Process(target=signal.raise_signal, args=[signal.SIGTERM])
        worker.start()
        worker.join()
        statuses.append(worker.exitcode)

    at_first_sweep(fork)
    assert pt.run(**JOB).finished
    assert statuses == [-signal.SIGTERM]


def test_leaving_a_pool_ends_its_runs(tmp_path):
    script = """
import multiprocessing, os, time, pytemper as pt
def run(seed):
    pt.run(pt.Lattice((8, 8)), pt.Metropolis(), 10**12, seed, f"{seed}.h5")
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map_async(run, range(4), 1)
    while not (os.path.exists("0.h5") and os.path.exists("1.h5")):
        time.sleep(0.01)
"""
    assert launch("-c", script, cwd=tmp_path, timeout=30).returncode == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.h5", "1.h5"]
    assert pt.load(tmp_path / "0.h5").started


@on_both_libraries
def test_ctrl_c_on_one_rank_is_raised_on_all(library):
    script = """
import signal, pytemper as pt
from mpi4py.MPI import COMM_WORLD as comm
if comm.rank == 1:
    pt.running.progress.Progress.show = lambda *_: signal.raise_signal(signal.SIGINT)
try:
    pt.run(pt.Lattice((128, 128)), pt.Metropolis(), sweeps=10**9)
except KeyboardInterrupt as error:
    print(f"<{error.result.sweeps}>")
"""
    done = launch("-c", script, ranks=2, library=library, timeout=60)
    assert (done.returncode, done.stdout.count("<1>")) == (0, 2)


@pytest.mark.parametrize(
    ("ranks", "line"),
    [
        (1, "{} >&$GONE 2>&1"),
        (1, "{} >&- 2>&-"),
        (2, "mpiexec -n 2 {} >&$GONE 2>&1"),
        (2, "mpiexec -n 2 bash -c '{} > >(:) 2> >(:)'"),
    ],
)
def test_closed_streams_do_not_end_a_run(ranks, line, tmp_path):
    job = layouts.write("torus", tmp_path)
    reader, gone = os.pipe()
    os.close(reader)
    words = ["bash", "-c", line.format("pytemper run job.toml --set sweeps=1000")]
    variables = ENVIRONMENT | {"GONE": str(gone), "PYTHONUNBUFFERED": ""}
    done = subprocess.run(words, cwd=tmp_path, env=variables, pass_fds=[gone], timeout=60)
    os.close(gone)
    assert done.returncode == 0
    assert pt.load(job.with_suffix(".h5")).machine["ranks"] == ranks
    layouts.assert_undisturbed("torus", job.with_suffix(".h5"), sweeps=1000)


def test_progress_needs_no_standard_error(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", None)
    assert pt.run(**JOB, progress=True).finished
    assert capsys.readouterr().out == ""
