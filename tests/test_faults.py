"""What a cluster does to a running job, in every layout: signals, kills, readers and twins."""

import contextlib
import random
import signal
import subprocess
import time

import h5py
import layouts
import psutil
import pytest
from harness import (
    ended,
    family,
    first_is_quick,
    launch,
    needs_open_mpi,
    send,
    started,
    sweeps_in,
    wait_until,
)
from layouts import assert_undisturbed, on_every_layout

import pytemper as pt
from pytemper.cli import main
from pytemper.running.stopping import STOP_SIGNALS

RUN = ("-m", "pytemper", "run", "job.toml", "--checkpoint-every", 0.005)
ENDLESS = (*RUN, "--set", "sweeps=1e12")


pytestmark = pytest.mark.usefixtures("usual_signals")


@pytest.fixture
def output(layout, tmp_path):
    return layouts.write(layout, tmp_path).with_suffix(".h5")


def ranks_of(job):
    found = []
    for pid in family(job.pid)[1:]:
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [pid] * psutil.Process(pid).name().startswith("python")
    return found


def assert_resumes(layout, output):
    sweeps = max(sweeps_in(output), 900) + 100
    layouts.run(layout, output, sweeps=sweeps)
    assert_undisturbed(layout, output, sweeps=sweeps)


@first_is_quick("layout", layouts.JOBS)
@pytest.mark.parametrize("kills", [2, pytest.param(50, marks=pytest.mark.validation)])
def test_kills_change_no_bit_and_leave_no_file(layout, kills, output):
    """Every other kill waits for a write. Half take the whole job, and half one of its ranks."""
    rng, done, mid_write = random.Random(1), 0, 0

    def drafts():
        return set(output.parent.glob(".*.tmp"))

    while done < kills or not mid_write:
        old = drafts()
        with started(*RUN, ranks=2, cwd=output.parent) as job:
            time.sleep(rng.uniform(0, 1.2))
            wait_until(lambda: len(ranks_of(job)) == 2 or job.poll() is not None, nap=1e-3)
            victims = ranks_of(job)[rng.randrange(2) :][:1] if done % 4 > 1 else family(job.pid)
            if done % 2 or done >= kills:
                wait_until(lambda: job.poll() is not None or drafts() - old, nap=1e-4)  # noqa: B023
            send(signal.SIGKILL, victims)
            status = ended(job, 60).returncode
        assert status != 2
        done, mid_write = done + (status != 0), mid_write + bool(drafts() - old)
        if status == 0:
            assert_undisturbed(layout, output)
            output.unlink()
    assert launch(*RUN, ranks=2, cwd=output.parent).returncode == 0
    assert_undisturbed(layout, output)
    print(f"{done} kills, {mid_write} of them during a write")


@on_every_layout
@first_is_quick("number", STOP_SIGNALS)
def test_a_signal_to_one_rank_stops_all(layout, number, output):
    with started(*ENDLESS, ranks=2, cwd=output.parent) as job:
        seen = wait_until(lambda: sweeps_in(output))
        send(number, ranks_of(job)[-1:])
        done = ended(job, 60)
    assert done.returncode == 75
    assert "Stopped early" in done.stdout
    assert sweeps_in(output) >= seen
    assert_resumes(layout, output)


@pytest.mark.parametrize("layout", ["torus"])
@pytest.mark.parametrize(
    ("ranks", "library", "number"),
    [
        *((ranks, "default", number) for ranks in (1, 2) for number in STOP_SIGNALS),
        pytest.param(2, "openmpi", signal.SIGUSR1, marks=needs_open_mpi),
    ],
)
def test_a_signal_to_the_command_makes_a_checkpoint(layout, ranks, library, number, output):
    words = "-m", "pytemper", "run", "job.toml", "--set", "sweeps=1e12"
    with started(*words, ranks=ranks, library=library, cwd=output.parent) as job:
        assert any("starting" in line for line in job.stderr)
        job.send_signal(number)
        assert ended(job, 50).returncode == 75
    assert pt.load(output).started
    assert_resumes(layout, output)


@on_every_layout
def test_a_time_limit_stops_all_ranks(layout, output):
    assert launch(*ENDLESS, "--time-limit", 0.5, ranks=2, cwd=output.parent).returncode == 75
    assert pt.load(output).machine["layout"] == layout
    assert_resumes(layout, output)


@first_is_quick("layout", layouts.JOBS)
def test_readers_and_a_second_copy_leave_a_job_alone(layout, output, capsys, monkeypatch):
    monkeypatch.setattr("pytemper.storage.lock.PATIENCE_SECONDS", 0.1)
    with started(*ENDLESS, ranks=2, cwd=output.parent) as job, contextlib.ExitStack() as stack:
        seen = 0
        for _ in range(5):
            seen = wait_until(lambda: (now := sweeps_in(output)) > seen and now)  # noqa: B023
            assert stack.enter_context(h5py.File(output))["runs/run"].attrs["sweep"] >= seen
            assert main(["report", str(output)]) == 0
        assert "unfinished" in capsys.readouterr().out
        with pytest.raises(ValueError, match="another run is writing"):
            layouts.run(layout, output, sweeps=10**12)
        wait_until(lambda: sweeps_in(output) > seen)
        job.send_signal(signal.SIGUSR1)
        assert ended(job, 60).returncode == 75
    assert_resumes(layout, output)


@pytest.fixture(scope="module")
def without_locks(tmp_path_factory):
    """Variables under which every kind of lock fails, as on some cluster file systems."""
    folder = tmp_path_factory.mktemp("shim")
    (folder / "shim.c").write_text("#include <errno.h>\nint flock() { errno = ENOLCK; return -1; }")
    subprocess.run(["cc", "-shared", "-fPIC", "shim.c", "-o", "shim.so"], cwd=folder, check=True)
    (folder / "sitecustomize.py").write_text("import fcntl\nfcntl.lockf = fcntl.flock")
    variables = {"LD_PRELOAD": str(folder / "shim.so"), "PYTHONPATH": str(folder)}
    assert (
        "No locks available" in launch("-c", "import fcntl; fcntl.lockf(1, 2)", **variables).stderr
    )
    return variables


@first_is_quick("layout", layouts.JOBS)
def test_without_locks_one_of_two_copies_gives_way(layout, output, without_locks):
    options = {"cwd": output.parent, **without_locks}
    with started(*ENDLESS, ranks=2, **options) as first:
        wait_until(lambda: sweeps_in(output))
        with started(*ENDLESS, **options) as second:
            loser = wait_until(lambda: [job for job in (first, second) if job.poll() is not None])[
                0
            ]
            done = ended(loser)
            assert done.returncode == 1
            assert "another process has written it" in done.stderr
    assert launch("-m", "pytemper", "report", output, **options).returncode == 0
    assert_resumes(layout, output)
