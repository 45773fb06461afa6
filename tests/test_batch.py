"""The batch scripts: on a real one-node Slurm, and on a stand-in for PBS."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import layouts
import pytest
from harness import ENVIRONMENT, TESTS, launch, sweeps_in, wait_until

import pytemper as pt

JOBS = TESTS.parent / "jobs"
# Nothing in it may be split, expanded or run.
NAME = "my job, $(touch oops) *"
LONG = 400_000  # sweeps of the torus, which take seconds


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def configuration(folder):
    host = socket.gethostname().split(".")[0]
    return f"""
        ClusterName=pytemper
        SlurmctldHost={host}(127.0.0.1)
        SlurmctldPort={free_port()}
        SlurmdPort={free_port()}
        CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
        SlurmUser=root
        AuthInfo=socket={folder}/munge.socket,cred_expire=5
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd.pid
        ProctrackType=proctrack/linuxproc
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SlurmdParameters=config_overrides
        SchedulerParameters=sched_interval=1,batch_sched_delay=0
        MailProg=/bin/true
        ReturnToService=2
        NodeName={host} NodeAddr=127.0.0.1 CPUs=4
        PartitionName=all Nodes={host} Default=YES State=UP
    """


class Slurm:
    def __init__(self, folder):
        self.environment = ENVIRONMENT | {"SLURM_CONF": str(folder / "slurm.conf")}

    def __call__(self, *words, cwd=None, **variables):
        options = {"cwd": cwd, "env": self.environment | variables, "text": True, "timeout": 90}
        return subprocess.check_output(list(map(str, words)), **options).strip()

    def submit(self, script, job, *options, batch=(), **variables):
        words = "sbatch", "--parsable", *batch, JOBS / script, job.name, *options
        return self(*words, cwd=job.parent, **variables)

    def outcome(self, number):
        """Once it has left the queue: the state, restarts and exit status of each task."""
        wait_until(lambda: not self("squeue", "-h", "-j", number), timeout=300, nap=0.3)
        lines = self("scontrol", "-o", "show", "job", number).splitlines()
        tasks = [dict(word.partition("=")[::2] for word in line.split()) for line in lines]
        return [(task["JobState"], int(task["Restarts"]), task["ExitCode"]) for task in tasks]


@pytest.fixture(scope="module")
def slurm():
    if os.geteuid() or not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))):
        pytest.skip("needs root, and Debian's slurmctld, slurmd, slurm-client and munge")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(configuration(folder))
        slurm = Slurm(folder)

        def daemon(*words):
            process = stack.enter_context(subprocess.Popen(words, env=slurm.environment))
            stack.callback(process.terminate)

        slurm("mungekey", "-c", "-k", folder / "munge.key")
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        daemon("munged", "-F", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D")
        wait_until(lambda: slurm("sinfo", "-h", "-o", "%T") == "idle", nap=0.3)
        yield slurm
        slurm("scancel", "--partition=all")
        wait_until(lambda: not slurm("squeue", "-h"), nap=0.3)


@pytest.fixture
def job(tmp_path):
    (tmp_path / "a folder").mkdir()
    return layouts.write("torus", tmp_path / "a folder", f"{NAME}.toml")


@pytest.mark.slurm
@pytest.mark.parametrize("launcher", ["mpirun", "srun --mpi=pmi2"])
def test_a_signalled_job_requeues_itself_until_it_is_finished(slurm, job, launcher):
    options = "--set", f"sweeps={LONG}", "--checkpoint-every", 0.1
    number = slurm.submit("requeue.slurm", job, *options, batch=["-n2"], PYTEMPER_LAUNCHER=launcher)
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


def test_the_pbs_script_chains_itself(job, tmp_path):
    """This qsub runs a copy of the script at once, in another folder and with no arguments."""
    commands = {
        "qsub": f"""[ "$1" = -V ] && cp "$2" {tmp_path}/spooled.$$ && echo >>{tmp_path}/submitted
            export PBS_O_WORKDIR="$PWD" PBS_JOBID=$$.server PBS_NODEFILE={tmp_path}/nodes
            cd / && exec bash {tmp_path}/spooled.$$""",
        "qstat": "printf 'Job Id: %s\\n    Resource_List.walltime = 00:00:01\\n' $2",
    }
    for name, script in commands.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "nodes").write_text("localhost\nlocalhost\n")
    environment = ENVIRONMENT | {"PATH": f"{tmp_path}:{ENVIRONMENT['PATH']}"}
    words = ["bash", JOBS / "chain.pbs", job.name, "--set", f"sweeps={LONG // 3}"]
    subprocess.run(words, cwd=job.parent, env=environment, check=True, timeout=300)
    assert (tmp_path / "submitted").read_text().count("\n") > 1
    assert sorted(job.parent.iterdir()) == [job.with_suffix(".h5"), job]
    layouts.assert_undisturbed("torus", job.with_suffix(".h5"), sweeps=LONG // 3)
