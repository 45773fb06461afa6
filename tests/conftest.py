import fcntl
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest
from schedulers import pbs, slurm  # noqa: F401


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the tests that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A failure on one rank ends all of them, which would otherwise wait for it for ever."""
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"--no-skips: {report.longrepr[-1]}"
    mpi = sys.modules.get("mpi4py.MPI")
    if report.failed and mpi and mpi.COMM_WORLD.size > 1:
        print(
            f"rank {mpi.COMM_WORLD.rank}:\n{report.longreprtext}", file=sys.__stderr__, flush=True
        )
        time.sleep(0.2)
        mpi.COMM_WORLD.Abort(1)
    return report


def pytest_ignore_collect(collection_path, config):
    """The tests in on_ranks/ alone run under mpirun, as test_ranks.py starts them."""
    if collection_path.match("test_*.py"):
        return (collection_path.parent.name == "on_ranks") != config.getoption("--with-mpi") or None
    return None


@pytest.fixture
def usual_signals():
    """A shell starts background jobs, which these tests may be, with SIGINT ignored."""
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1
    before = {number: signal.signal(number, signal.SIG_DFL) for number in numbers}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.fixture
def mpi():
    from mpi4py import MPI

    return MPI


@pytest.fixture
def shared(mpi):
    """An output that is the same on all ranks."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(mpi.COMM_WORLD.bcast(folder), "run.h5")
        mpi.COMM_WORLD.Barrier()


@pytest.fixture(autouse=True)
def _cores(request, tmp_path_factory):
    """Beside a busy process, ranks that outnumber the cores crawl. So such tests run alone."""
    if not hasattr(request.config, "workerinput"):
        yield
        return
    alone = request.node.get_closest_marker("crowded")
    folder = tmp_path_factory.getbasetemp().parent
    with (folder / "queue").open("a") as queue, (folder / "cores").open("a") as cores:
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(cores, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        yield
