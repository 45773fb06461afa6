"""The batch scripts: on a real one-node Slurm, and on a stand-in for PBS."""

import json
import subprocess
from math import inf
from pathlib import Path

import layouts
import pytest
from harness import ENVIRONMENT, launch, sweeps_in, wait_until
from schedulers import JOBS, stand_ins

import pytemper as pt
from pytemper import cli

# Nothing in it may be split, expanded or run.
NAME = "my job, $(touch oops) *"
LONG = 600_000  # sweeps of the torus, which take seconds


@pytest.fixture
def job(tmp_path):
    (tmp_path / "a folder").mkdir()
    return layouts.write("torus", tmp_path / "a folder", f"{NAME}.toml")


@pytest.mark.slurm
@pytest.mark.parametrize(
    "launcher", ["", pytest.param("srun --mpi=pmi2", marks=pytest.mark.validation)]
)
def test_a_signalled_job_requeues_itself_until_it_is_finished(slurm, job, launcher, tmp_path):
    """Like Intel MPI's, the mpirun on this PATH is a shell script, which SIGUSR1 kills."""
    path = stand_ins(tmp_path / "intel", mpirun='mpiexec "$@"; exit')
    variables = {"PYTEMPER_LAUNCHER": launcher, "PATH": path}
    options = "--set", f"sweeps={LONG}", "--checkpoint-every", 0.1
    number = slurm.submit("requeue.slurm", job, *options, batch=["-n2"], **variables)
    output = job.with_suffix(".h5")
    wait_until(lambda: sweeps_in(output))
    slurm("scancel", "--batch", "--signal=USR1", number)
    assert slurm.outcome(number) == [("COMPLETED", 1, "0:0")]
    log = (job.parent / f"slurm-{number}.out").read_text()
    assert log.index("Stopped early") < log.index("resuming at sweep")
    assert pt.load(output).machine["ranks_used"] == 2
    layouts.assert_undisturbed("torus", output, sweeps=LONG)


@pytest.mark.slurm
def test_a_cancelled_job_checkpoints_and_stays_cancelled(slurm, job):
    number = slurm.submit("requeue.slurm", job, "--set", "sweeps=1e12", batch=["-n2"])
    log = job.parent / f"slurm-{number}.out"
    wait_until(lambda: log.exists() and "starting" in log.read_text())
    slurm("scancel", number)
    assert slurm.outcome(number)[0][:2] == ("CANCELLED", 0)
    assert pt.load(job.with_suffix(".h5")).started


@pytest.mark.slurm
def test_a_cancelled_array_task_has_time_to_checkpoint(slurm, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import os, time\n"
        "sync = os.fsync\n"
        "os.fsync = lambda descriptor: (time.sleep(1), sync(descriptor))\n"
        "def log_prob(x):\n    return -x @ x\n"
    )
    job = tmp_path / "job.toml"
    job.write_text(
        'sweeps = 1e9\nmodel = {kind = "density", log_prob = "slow.py:log_prob", start = [0]}'
    )
    number = slurm.submit("seeds.slurm", job, batch=["--array=3"])
    log = tmp_path / f"slurm-{number}_3.out"
    wait_until(lambda: log.exists() and "starting" in log.read_text())
    slurm("scancel", number)
    assert slurm.outcome(number)[0][:2] == ("CANCELLED", 0)
    assert pt.load(tmp_path / "job.3.h5").started


@pytest.mark.parametrize(("script", "name"), [("requeue.slurm", "7"), ("seeds.slurm", "6_2")])
@pytest.mark.parametrize(
    ("failures", "state", "requeued"),
    [(1, "RUNNING", True), (1, "COMPLETING", False), (99, "RUNNING", True)],
)
def test_a_controller_that_fails_to_answer(script, name, failures, state, requeued, job, tmp_path):
    """Each question to this stand-in for Slurm fails the first few times that it is asked."""
    asked = f'echo "$*" >>{tmp_path}/asked; count=$(grep -cFx -- "$*" {tmp_path}/asked)'
    path = stand_ins(
        tmp_path / "slurm",
        squeue=f"{asked}; [ $count -gt {failures} ] || exit 1\n"
        f'case "$*" in *%L) echo 10:00;; *) echo {state};; esac',
        scontrol=f'{asked}; [ $count -gt 1 ] && echo "$*" >>{tmp_path}/done',
        sleep="",
    )
    variables = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "1", "PATH": path}
    variables |= {"SLURM_ARRAY_JOB_ID": "6", "SLURM_ARRAY_TASK_ID": "2"}
    words = ["bash", JOBS / script, job.name, "--time-limit", "0"]
    (tmp_path / "done").touch()
    done = subprocess.run(words, cwd=job.parent, env=ENVIRONMENT | variables, timeout=100)
    assert done.returncode == 75
    assert (tmp_path / "done").read_text() == f"requeue {name}\n" * requeued


@pytest.mark.slurm
@pytest.mark.parametrize(
    ("launcher", "setting", "cause"),
    [("mpirun", "sweps=1", "unknown key sweps"), ("srun --mpi=none", "sweeps=9", "MPI sees 1")],
)
def test_a_bad_job_is_not_requeued(slurm, job, launcher, setting, cause):
    options = {"batch": ["-n2"], "PYTEMPER_LAUNCHER": launcher}
    number = slurm.submit("requeue.slurm", job, "--set", setting, **options)
    assert slurm.outcome(number) == [("FAILED", 0, "2:0")]
    assert cause in (job.parent / f"slurm-{number}.out").read_text()


@pytest.mark.slurm
def test_the_files_of_an_array_pool(slurm, job):
    number = slurm.submit("seeds.slurm", job, "--set", "model.seed=%a", batch=["--array=1-3"])
    assert slurm.outcome(number) == [("COMPLETED", 0, "0:0")] * 3
    files = [job.with_suffix(f".{seed}.h5") for seed in (1, 2, 3)]
    assert [(r.seed, r.model.seed) for r in map(pt.load, files)] == [(1, 1), (2, 2), (3, 3)]
    summary = json.loads(launch("-m", "pytemper", "report", *files, "--json").stdout)
    assert len(summary["pooled"]) == len(summary["best_energy"]) == 3


@pytest.mark.slurm
@pytest.mark.validation
def test_jobs_that_run_out_of_time_are_requeued(slurm, job):
    endless, minute = ("--set", "sweeps=1e12"), ["-n1", "--time=1"]
    numbers = [
        slurm.submit("requeue.slurm", job, *endless, batch=minute),
        slurm.submit("seeds.slurm", job, *endless, batch=[*minute, "--array=7"]),
    ]
    for log in (f"slurm-{numbers[0]}.out", f"slurm-{numbers[1]}_7.out"):
        path = job.parent / log
        wait_until(lambda: path.exists() and "resuming at sweep" in path.read_text(), 200)  # noqa: B023
        assert "TIME LIMIT" not in path.read_text()
    slurm("scancel", *numbers)


@pytest.mark.crowded
def test_the_pbs_script_chains_itself(job, pbs, tmp_path):
    words = ["bash", JOBS / "chain.pbs", job.name, "--set", f"sweeps={2 * LONG}"]
    subprocess.run(words, cwd=job.parent, env=pbs, check=True, timeout=300)
    assert (tmp_path / "pbs/submitted").read_text().count("\n") > 1
    assert sorted(job.parent.iterdir()) == [job.with_suffix(".h5"), job]
    layouts.assert_undisturbed("torus", job.with_suffix(".h5"), sweeps=2 * LONG)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("1:30", 90), ("100:00:05", 360_005), ("2-01:00:00", 176_400), ("UNLIMITED", inf)],
)
def test_wall_times(text, seconds):
    assert cli._duration(text) == seconds


def test_a_wall_time_is_not_the_budget_of_a_search(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.toml").write_text(
        'task = "solve"\ntime_limit = 1000\nmodel = {kind = "lattice", shape = [9, 9]}'
    )
    assert cli.main(["run", "job.toml", "--wall-time", "0.2"]) == 75
    assert cli.main(["run", "job.toml", "--wall-time", "soon"]) == 2
